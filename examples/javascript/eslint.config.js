import js from "@eslint/js";

const globals = { console: false, process: false, TextDecoder: false, TextEncoder: false };

export default [js.configs.recommended, { languageOptions: { globals } }];
