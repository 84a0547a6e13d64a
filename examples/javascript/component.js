// What `haymow build` compiles. Only this file imports WASI, so the others also run under Node.js.

import { getEnvironment } from "wasi:cli/environment@0.2.0";

import { readSettingsFrom } from "./haymow.js";

export { context } from "./policy.js";

readSettingsFrom(getEnvironment);
