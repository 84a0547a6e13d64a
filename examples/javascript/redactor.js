// A filter that hides values from the model. The host finds the texts, and puts the values back.

import { markOf, requireMarks } from "./marks.js";
import { textOf, textPart } from "./parts.js";

const encoder = new TextEncoder();

// In a component, component.js supplies the class of the context behind the filter.
let Inner;

export function standInFrontOf(context) {
  Inner = context;
}

/**
 * Extend it with `find(text)`, which yields `[start, end, kind]` for each value to hide.
 * A kind is 1 to 24 lower-case letters or underscores.
 */
export class Redactor {
  #opened;

  // It is opened late, so that `find` can be tested under Node.js.
  get #inner() {
    if (!this.#opened) requireMarks("find");
    return (this.#opened ??= new Inner());
  }

  /** Answer the host's questions. Any other message has its placeholders already. */
  push(message) {
    const answered = (part) => {
      const text = textOf(part);
      return text === undefined ? part : textPart(this.#answer(text));
    };
    const isMark = markOf(message, "find") !== undefined;
    this.#inner.push(isMark ? { ...message, content: message.content.map(answered) } : message);
  }

  messages() {
    return this.#inner.messages();
  }

  #answer(text) {
    const found = [...this.find(text)];
    // The host counts in bytes of UTF-8.
    const bytesAt = new Map();
    let [done, bytes] = [0, 0];
    for (const index of found.flatMap(([start, end]) => [start, end]).sort((a, b) => a - b)) {
      bytes += encoder.encode(text.slice(done, index)).length;
      bytesAt.set((done = index), bytes);
    }
    const line = ([start, end, kind]) => `${bytesAt.get(start)} ${bytesAt.get(end)} ${kind}\n`;
    return found.map(line).join("");
  }
}
