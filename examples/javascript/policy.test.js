// These run under Node.js, with no build.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Policy } from "./policy.js";

test("the model sees the conversation in order", () => {
  const conversation = ["user", "assistant"].map((role) => ({ role, content: [{ tag: "none" }] }));
  const policy = new Policy();
  for (const message of conversation) policy.push(message);
  assert.deepEqual(policy.messages(), conversation);
});

test("an empty message is refused and changes nothing", () => {
  const policy = new Policy();
  assert.throws(() => policy.push({ role: "user", content: [] }), { code: "push-error" });
  assert.deepEqual(policy.messages(), []);
});

test("a bad setting is an error that names it", (context) => {
  process.env.KEEP_BLOBS = "perhaps";
  context.after(() => delete process.env.KEEP_BLOBS);
  assert.throws(() => new Policy(), /KEEP_BLOBS="perhaps" must be true or false/);
});
