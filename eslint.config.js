import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import tseslint from "typescript-eslint";

const SOURCE = [
  "proto/src/**/*.ts",
  "packages/*/src/**/*.ts",
  "services/*/src/**/*.{ts,tsx}",
  "examples/**/*.ts",
];
const TESTS = ["**/*.test.ts", "**/testing/**", "test/**"];

export default defineConfig(
  globalIgnores(["**/dist", "**/generated", "coverage", "test/bench/peers/out"]),
  {
    extends: [js.configs.recommended, tseslint.configs.recommended],
    languageOptions: { globals: globals.node },
    rules: {
      eqeqeq: ["error", "always", { null: "ignore" }],
      "@typescript-eslint/no-unused-vars": ["error", { argsIgnorePattern: "^_", ignoreRestSiblings: true }],
    },
  },
  {
    files: SOURCE,
    ignores: TESTS,
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "@typescript-eslint/no-unused-vars": ["error", { argsIgnorePattern: "^_", ignoreRestSiblings: true }],
      "@typescript-eslint/switch-exhaustiveness-check": [
        "error",
        { considerDefaultExhaustiveForUnions: true },
      ],
      // `async` with no `await` is how a method turns its throws into rejections.
      "@typescript-eslint/require-await": "off",
    },
  },
  { files: TESTS, rules: { "@typescript-eslint/no-explicit-any": "off" } },
  // AssemblyScript's integer literals have 64 bits.
  { files: ["**/assembly/**"], rules: { "no-loss-of-precision": "off", eqeqeq: "off" } },
);
