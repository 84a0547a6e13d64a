// Decides which messages the model sees. Their types are in wit/deps/.

import { exportContext, reject, setting } from "./haymow.js";
import { isBlob, isEnvelope, textPart } from "./parts.js";

export class Policy {
  #keepBlobs = setting("KEEP_BLOBS", true);
  #kept = [];

  push(message) {
    if (message.content.length === 0) reject("empty message");
    // The envelope holds the message's labels and call ids, so it always stays.
    const stays = (part) => this.#keepBlobs || !isBlob(part) || isEnvelope(part);
    const removed = textPart("[file removed]");
    const content = message.content.map((part) => (stays(part) ? part : removed));
    this.#kept.push({ ...message, content });
  }

  messages() {
    return this.#kept;
  }
}

export const context = exportContext(Policy);
