// A conversation that stays a valid request. The host counts the tokens, and says where to cut.

import { markOf, requireMarks } from "./marks.js";

export class Steps {
  #most;
  #room;
  #tokens = 0;
  #shown = new Map();
  // The messages that have Claude's thinking, as they are without it. An edit makes it invalid.
  #plain = new Map();
  #cuts = [];
  // The message that the next mark is about.
  #last;
  #editedInResponse = false;

  constructor(maxTokens) {
    requireMarks("steps");
    this.#most = this.#room = maxTokens;
  }

  /** The estimate of the view. */
  get tokens() {
    return this.#tokens;
  }

  /** What a call's instructions and tools leave of `maxTokens`, as the provider counts. */
  get room() {
    return this.#room;
  }

  /** Give it all that the policy is pushed. A message counts once the mark after it has come. */
  add(message) {
    const orders = markOf(message, "steps");
    if (orders === undefined) {
      this.#last = message;
      return;
    }
    for (const order of orders.split(" ")) {
      const [name, ...numbers] = order.split(",");
      this.#follow(name, numbers.map(Number));
    }
  }

  /** Remove the oldest messages that may go. Returns false if all must stay. */
  evict() {
    if (this.#cuts.length === 0) return false;
    this.#edit();
    for (const at of this.#cuts.shift()) this.#set(at, {});
    return true;
  }

  messages() {
    const places = [...this.#shown.keys()].sort((a, b) => a - b);
    return places.map((at) => this.#shown.get(at).message);
  }

  #follow(name, numbers) {
    const [at, tokens] = numbers;
    switch (name) {
      case "put":
        if (this.#shown.has(at)) {
          this.#cuts = this.#cuts.map((cut) => cut.filter((other) => other !== at));
        }
        this.#set(at, { message: this.#takeLast(), tokens });
        break;
      case "plain":
        this.#plain.set(at, { message: this.#takeLast(), tokens });
        if (this.#editedInResponse) this.#edit();
        break;
      case "skip":
        this.#takeLast();
        break;
      case "edit":
        this.#edit();
        break;
      case "fresh":
        this.#editedInResponse = false;
        break;
      case "cut":
        this.#cuts.push(numbers);
        break;
      case "clear":
        while (this.evict());
        break;
      case "room":
        this.#room = Math.min(numbers[0], this.#most);
    }
  }

  #takeLast() {
    const last = this.#last;
    this.#last = undefined;
    return last;
  }

  #edit() {
    this.#editedInResponse = true;
    for (const [at, plain] of this.#plain) if (this.#shown.has(at)) this.#set(at, plain);
    this.#plain.clear();
  }

  #set(at, entry) {
    this.#tokens -= this.#shown.get(at)?.tokens ?? 0;
    this.#shown.delete(at);
    if (entry.message) {
      this.#tokens += entry.tokens;
      this.#shown.set(at, entry);
    }
  }
}
