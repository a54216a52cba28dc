// The directory that keeps events while Lasthop is down.
//
// `lasthop run` and the Python client share its format, which docs/reference/spool.md gives. It needs no
// lock, because a file appears whole and an event that is sent twice changes no verdict. Its calls
// are synchronous, since they are also made while the process exits, but for the one that waits for
// the disk.

import * as fs from "node:fs";
import { writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, join, resolve } from "node:path";
import { encode, loss, uniqueId } from "../events.js";

const LIMIT_BYTES = 64 * 1024 * 1024;
// What the smallest file takes on disk. Counting it bounds the number of files too.
const BLOCK_BYTES = 4096;
// A file under this size is rewritten with the next events, so that a trickle makes few files.
const SMALL_BYTES = 32 * 1024;
// A file that names no service is from an earlier release, and goes to whoever sends next.
const FILE_NAME = /^(?:\d{13}-[^@]*|lost)(?:@(.*))?\.jsonl$/;
// With the rest of a file's name, this stays under the usual limit of 255 bytes.
const NAME_LENGTH = 180;
const LOOPBACK = ["127.0.0.1", "localhost", "[::1]"];
// Another service's events that have waited for so long may have nobody left to send them.
const STRANDED_MS = 86_400_000;
const SYNCED = { mode: 0o600, flush: true };

/** The events were dropped, and a note of that waits in the spool. */
export class SpoolFull extends Error {}

/** A file that is to be written, and then put in its place. */
interface Draft {
  scratch: string;
  text: string;
  commit(): void;
}

/** The files of one service. A directory may hold those of several. */
export class Spool {
  readonly directory: string;
  readonly #directories: string[];
  readonly #service: string;
  #small: string | undefined;

  constructor(url: string, chosen: string | undefined) {
    const names = serviceNames(url);
    const state = (): string => process.env.XDG_STATE_HOME || join(homedir(), ".local/state");
    const usual = (name: string): string => resolve(state(), "lasthop/spool", name);
    // Earlier releases kept a directory for each spelling of the URL.
    this.#directories = chosen ? [resolve(chosen)] : names.map(usual);
    this.directory = this.#directories[0] as string;
    this.#service = (names[0] as string).slice(-NAME_LENGTH);
  }

  async keep(lines: string): Promise<void> {
    const { scratch, text, commit } = this.#draft(lines);
    try {
      await writeFile(scratch, text, SYNCED);
      commit();
    } finally {
      remove(scratch);
    }
  }

  keepNow(lines: string): void {
    const { scratch, text, commit } = this.#draft(lines);
    try {
      fs.writeFileSync(scratch, text, SYNCED);
      commit();
    } finally {
      remove(scratch);
    }
  }

  /** Those that are waiting, oldest first. */
  files(): string[] {
    return this.#listed(true).sort((one, other) => (basename(one) < basename(other) ? -1 : 1));
  }

  /** A file of another service that has waited too long, as after a change of URL. */
  stranded(): string | undefined {
    const age = (file: string): number => Date.now() - (stat(file)?.mtimeMs ?? Date.now());
    return this.#listed(false).find((file) => age(file) > STRANDED_MS);
  }

  #listed(isOwn: boolean): string[] {
    const fits = (name: string): boolean => {
      const match = FILE_NAME.exec(name);
      return match !== null && ((match[1] ?? this.#service) === this.#service) === isOwn;
    };
    return this.#directories.flatMap((directory) => {
      const names = unlessGone(() => fs.readdirSync(directory)) ?? [];
      return names.filter(fits).map((name) => join(directory, name));
    });
  }

  #draft(lines: string): Draft {
    fs.mkdirSync(this.directory, { recursive: true, mode: 0o700 });
    const scratch = join(this.directory, `${uniqueId()}.tmp`);
    const place = (stem: string): string => {
      const file = join(this.directory, `${stem}@${this.#service}.jsonl`);
      fs.renameSync(scratch, file);
      return file;
    };
    const sizes = [Buffer.byteLength(lines), ...this.files().map((it) => stat(it)?.size ?? 0)];
    if (sizes.reduce((sum, size) => sum + Math.max(size, BLOCK_BYTES), 0) > LIMIT_BYTES) {
      const commit = (): never => {
        // Each note replaces the last: Lasthop distrusts the silence of jobs before its time.
        place("lost");
        throw new SpoolFull(`the spool ${this.directory} is full`);
      };
      return { scratch, text: encode(loss("the spool was full")), commit };
    }
    const small = this.#small;
    const earlier = (small && read(small)) || "";
    const text = earlier + lines;
    const commit = (): void => {
      const file = place(`${Date.now()}-${uniqueId()}`);
      this.#small = text.length < SMALL_BYTES ? file : undefined;
      if (small && earlier) remove(small);
    };
    return { scratch, text, commit };
  }
}

/** Nothing if another process has sent it, or it is not this user's. */
export function read(file: string): string | undefined {
  return unlessGone(() => `${fs.readFileSync(file, "utf8").trimEnd()}\n`);
}

export function remove(file: string): void {
  unlessGone(() => fs.unlinkSync(file));
}

/**
 * For a file with an event that this token may not send, which would otherwise hold up all the
 * others for good. Gives its new name, unless another process has taken it.
 */
export function setAside(file: string): string | undefined {
  const aside = file.replace(/\.jsonl$/, ".refused");
  return unlessGone(() => {
    fs.renameSync(file, aside);
    return aside;
  });
}

function stat(file: string): fs.Stats | undefined {
  return unlessGone(() => fs.statSync(file));
}

function unlessGone<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

/** The service's name in a spool, and then its other spellings. */
function serviceNames(url: string): string[] {
  const place = url.replace(/^(.*?:\/\/)?(.*@)?|\/+$/g, "");
  const [, given = "", path = ""] = /^([^/]*)(.*)$/s.exec(place) ?? [];
  const defaultPort = /^https:/i.test(url) ? ":443" : ":80";
  const address = given.toLowerCase().replace(new RegExp(`${defaultPort}$`), "");
  const host = address.replace(/:\d+$/, "");
  const ports = host === address ? ["", defaultPort] : [address.slice(host.length)];
  const hosts = LOOPBACK.includes(host) ? LOOPBACK : [host];
  const places = [...hosts.flatMap((one) => ports.map((port) => one + port + path)), place];
  return [...new Set(places.map((it) => it.replace(/[^A-Za-z0-9.-]/gu, "_")))];
}
