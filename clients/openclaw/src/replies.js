// Tells which message is which turn's reply, by its chat and its text. The hooks that name the run
// of a send are not used: OpenClaw stops showing live previews once a plugin listens to them.

import { createHash } from "node:crypto";
import { Address } from "./address.js";

/** @import { Chat, Sent } from "./types" */

const ENDING_CHARS = 200;
const SAID_CHARS = 65_536;
const MAX_REPLIES = 10_000;
// How soon after a run fails a message in its chat is taken to tell of that.
const NOTICE_MS = 15_000;
// OpenClaw tells of a failed send only when it gives up, and may send again long after.
const SETTLED_MS = 120_000;
const AWAITED_MS = 24 * 3600_000;

export class Reply {
  /** @type {string[]} A message that has one of these is the reply. */
  endings = [];
  /** What has arrived in the chat since the turn began, since a reply may come in blocks. */
  said = "";
  /** @type {string | undefined} */
  messageId;
  /** @type {string[]} What could not be sent while the turn ran. */
  unsent = [];
  noticeUntil = 0;
  endedAt = Number.POSITIVE_INFINITY;
  isAwaited = true;

  /**
   * @param {string} id
   * @param {string} session
   * @param {Address} address
   */
  constructor(id, session, address) {
    this.id = id;
    this.session = session;
    this.address = address;
  }

  /** @param {string} text */
  isIn(text) {
    // An answer that is only a file has no text.
    return this.endings.some((ending) => (ending ? text.includes(ending) : text === ""));
  }
}

export class Replies {
  /** @type {Reply[]} Oldest first. */
  #all = [];

  /** @param {import("./jobs.js").Jobs} jobs */
  constructor(jobs) {
    this.jobs = jobs;
  }

  /** @param {Reply} reply */
  open(reply) {
    this.#all = [...this.#all.filter(({ id }) => id !== reply.id).slice(-MAX_REPLIES), reply];
  }

  /**
   * OpenClaw may now be sending, so the job is `unknown` and never advised to be sent again.
   * @param {Reply} reply
   * @param {{ texts: string[], isSent?: boolean, takesNotice?: boolean }} expected
   */
  await(reply, { texts, isSent, takesNotice }) {
    reply.endings = texts.map(ending);
    reply.noticeUntil = takesNotice ? Date.now() + NOTICE_MS : 0;
    this.jobs.emit("delivery_attempted", reply.id, reply.address.place);
    if (isSent || (reply.said && reply.isIn(reply.said))) this.#deliver(reply);
    this.#end(reply);
  }

  /**
   * The turn owes nothing.
   * @param {Reply} reply
   */
  waive(reply) {
    reply.isAwaited = false;
    this.#end(reply);
  }

  /**
   * What the chat is sent next answers this message, and tells of no earlier failure.
   * @param {Address} address
   */
  asked(address) {
    for (const reply of this.#all) if (reply.address.is(address)) reply.noticeUntil = 0;
  }

  /**
   * @param {Sent} sent
   * @param {Chat} chat
   */
  sent({ to, content, success, messageId }, { channelId, sessionKey }) {
    const place = Address.of(channelId, to);
    if (!place) return;
    const text = bare(content ?? "");
    // A preview that was edited into the reply names neither its session nor its topic.
    const here = this.#all.filter(
      ({ address }) => address.is(place) || (!sessionKey && address.isTopicOf(place)),
    );
    if (!success) {
      const reply = here.findLast(({ session }) => !sessionKey || session === sessionKey);
      if (reply?.endedAt === Number.POSITIVE_INFINITY) reply.unsent.push(text);
      else if (reply && Date.now() - reply.endedAt < SETTLED_MS) this.#lose(reply, text);
      return;
    }

    const awaited = here.filter(({ isAwaited }) => isAwaited);
    const answered =
      awaited.findLast((reply) => reply.isIn(text) || reply.isIn(reply.said + text)) ??
      awaited.findLast((reply) => Date.now() < reply.noticeUntil);
    for (const reply of answered ? [answered] : awaited) {
      reply.said = (reply.said + text).slice(-SAID_CHARS);
      reply.messageId = messageId;
    }
    if (answered) return this.#deliver(answered);
    const stray = this.#all.findLast(
      (reply) => reply.isAwaited && reply.session === sessionKey && reply.isIn(text),
    );
    if (stray) this.jobs.emit("delivered", stray.id, { ...place.place, message_id: messageId });
  }

  forgetOld() {
    this.#all = this.#all.filter(
      ({ endedAt, isAwaited }) => Date.now() - endedAt < (isAwaited ? AWAITED_MS : SETTLED_MS),
    );
  }

  /** @param {Reply} reply */
  #deliver(reply) {
    reply.isAwaited = false;
    this.jobs.emit("delivered", reply.id, { ...reply.address.place, message_id: reply.messageId });
  }

  /** @param {Reply} reply */
  #end(reply) {
    reply.endedAt = Date.now();
    for (const text of reply.unsent.splice(0)) this.#lose(reply, text);
  }

  /**
   * A turn may send more than its last answer, such as an earlier block, or the answer to a
   * message that came while it ran. One of those that fails becomes a job of its own.
   * @param {Reply} turn
   * @param {string} text
   */
  #lose(turn, text) {
    const isReported = (/** @type {Reply} */ reply) =>
      reply.isAwaited && reply.address.is(turn.address) && reply.isIn(text);
    const isNotice = turn.isAwaited && turn.noticeUntil > 0;
    if (isNotice || this.#all.some(isReported) || (text && turn.said.includes(text))) return;
    const id = `${turn.id}:${createHash("sha256").update(text).digest("hex").slice(0, 8)}`;
    const reply = new Reply(id, turn.session, turn.address);
    this.open(reply);
    this.jobs.finish(id, { job_name: "chat-part", outcome: "complete", ...turn.address.origin });
    this.await(reply, { texts: [text] });
  }
}

/**
 * The lines of a text, without what OpenClaw takes out or changes on the way to a channel.
 * @param {string} text
 */
function bare(text) {
  const lines = text.split("\n").filter((line) => !/^\s*MEDIA:/.test(line));
  const kept = lines.map((line) => line.replace(/\[\[[^[\]]*\]\]|[\s*_`~#>|-]/g, ""));
  return kept.map((line) => line && `${line}\n`).join("");
}

/**
 * OpenClaw cuts a long answer short with an ellipsis when it tells of the run's end.
 * @param {string} text
 */
function ending(text) {
  return bare(text)
    .replace(/(?<=.)…\n$/s, "")
    .slice(-ENDING_CHARS);
}
