import js from '@eslint/js';
import globals from 'globals';

export default [
  js.configs.recommended,
  { files: ['support/formats/src/page/assets/*.js'], languageOptions: { globals: globals.browser } },
  // Tests hand functions to the page.
  { files: ['tests/browser/*.js'], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
