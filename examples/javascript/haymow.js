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
