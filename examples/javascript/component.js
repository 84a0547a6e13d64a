// What `haymow build` compiles. Only it imports from the host, so the others run under Node.js too.

import { getEnvironment } from "wasi:cli/environment@0.2.0";

import { readSettingsFrom } from "./haymow.js";

export { context } from "./policy.js";

readSettingsFrom(getEnvironment);
