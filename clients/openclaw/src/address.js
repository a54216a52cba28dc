// The chat that a result is owed to. OpenClaw spells one chat in several ways.

// These show a reply without sending it, so no hook says whether it arrived.
const NO_CHANNEL = new Set(["webchat", "internal", "heartbeat", "cron", "webhook"]);

export class Address {
  /**
   * Nothing if this is no chat on a channel.
   * @param {string | undefined} channel
   * @param {(string | undefined)[]} spellings
   */
  static of(channel, ...spellings) {
    const threads = spellings.filter((to) => to !== undefined).map(thread);
    if (!channel || NO_CHANNEL.has(channel) || !threads[0]) return undefined;
    return new Address(channel, threads[0], threads);
  }

  /**
   * @param {string} surface
   * @param {string} thread
   * @param {string[]} spellings
   */
  constructor(surface, thread, spellings) {
    this.place = { surface, thread };
    this.origin = { origin_surface: surface, origin_thread: thread };
    this.spellings = spellings;
  }

  /** @param {Address} other */
  is(other) {
    const { surface, thread } = other.place;
    return surface === this.place.surface && this.spellings.includes(thread);
  }

  /** @param {Address} chat */
  isTopicOf(chat) {
    const { surface, thread } = chat.place;
    return surface === this.place.surface && this.place.thread.startsWith(`${thread}:topic:`);
  }
}

/**
 * `telegram:42`, `user:42` and `42` are one chat.
 * @param {string} to
 */
function thread(to) {
  return to.replace(/^([a-z][a-z-]*:)+/, "");
}
