// Turns a plain class into the `hayride:ai/context` interface. You should not need to edit it.

const CODES = ["unexpected-message-type", "push-error", "message-not-found", "unknown"];

export class Rejected extends Error {
  constructor(reason, code) {
    super(reason);
    this.code = code;
  }
}

/** End the call with an error. The context lives on, so reject before changing any state. */
export function reject(reason, code = "push-error") {
  if (!CODES.includes(code)) throw new TypeError(`${code} is not one of: ${CODES.join(", ")}`);
  throw new Rejected(reason, code);
}

// In a component, component.js replaces this once the policy's module has run.
let getEnvironment = () => {
  if (globalThis.process) return Object.entries(process.env);
  throw new Error("A setting is read at build time, before it is set. Read it in the constructor.");
};

export function readSettingsFrom(source) {
  getEnvironment = source;
}

const TRUTHS = new Map([
  ...["1", "true", "yes", "on"].map((word) => [word, true]),
  ...["0", "false", "no", "off"].map((word) => [word, false]),
]);

/**
 * Read one setting, in the policy's constructor. It has the type of `fallback`, or else is a string.
 * Without a `fallback` it is required. An empty value counts as unset.
 */
export function setting(name, fallback) {
  const text = getEnvironment().find(([key]) => key === name)?.[1];
  if (!text) {
    if (fallback !== undefined) return fallback;
    reject(`The setting ${name} is required. Pass it in env.`, "unknown");
  }
  const wrong = (wanted) =>
    reject(`The setting ${name}=${JSON.stringify(text)} must be ${wanted}.`, "unknown");
  switch (typeof fallback) {
    case "boolean":
      return TRUTHS.get(text.trim().toLowerCase()) ?? wrong("true or false");
    case "number":
      return text.trim() && Number.isFinite(Number(text)) ? Number(text) : wrong("a number");
    default:
      return text;
  }
}

class ErrorResource {
  #rejected;

  constructor(rejected) {
    this.#rejected = rejected;
  }

  code() {
    return this.#rejected.code;
  }

  data() {
    return this.#rejected.message;
  }
}

// The bindings of componentize-js 0.23 run in a realm of their own. An object made there leads to it.
function patchBindings(theirs) {
  const builtIn = (name) => theirs.constructor.constructor(`return ${name}`)();
  // They check a resource named `error` against their own Error.
  Object.setPrototypeOf(ErrorResource.prototype, builtIn("Error").prototype);
  // They drop a U+FEFF at the start of a string.
  const Decoder = builtIn("TextDecoder");
  const exact = new Decoder("utf-8", { ignoreBOM: true });
  Decoder.prototype.decode = Decoder.prototype.decode.bind(exact);
}

function answer(call) {
  try {
    return call();
  } catch (thrown) {
    // The bindings return a thrown `payload` as the error. Anything else traps.
    if (thrown instanceof Rejected) throw { payload: new ErrorResource(thrown) };
    // A filter's inner context refused. Its error is another resource than the one to return.
    const inner = thrown?.payload;
    if (inner?.code && inner.data) {
      throw { payload: new ErrorResource(new Rejected(inner.data(), inner.code())) };
    }
    console.error(`${thrown}\n${thrown?.stack ?? ""}`);
    throw thrown;
  }
}

// The interface's constructor cannot fail, so what it throws is the answer to every call.
function start(Policy) {
  try {
    return new Policy();
  } catch (thrown) {
    const fail = () => {
      throw thrown;
    };
    return { push: fail, messages: fail };
  }
}

export function exportContext(Policy) {
  class Context {
    #policy = start(Policy);

    push(message) {
      answer(() => this.#policy.push(message));
    }

    messages() {
      return answer(() => [...this.#policy.messages()]);
    }
  }

  // A proxy's list of arguments is made in the caller's realm.
  let patched = false;
  function construct(target, theirArguments) {
    if (!patched) patchBindings(theirArguments);
    patched = true;
    return new target();
  }

  return { Context: new Proxy(Context, { construct }), Error: ErrorResource };
}
