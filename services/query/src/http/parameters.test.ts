import fc from "fast-check";
import { parseJson } from "../questions/json.ts";
import { sketchOf } from "../testing/sketches.ts";
import {
  containsBody,
  containsParameters,
  countParameters,
  countQuestionOf,
  lookupOfBody,
  lookupOfParameters,
} from "./parameters.ts";
import { validatorOf } from "./validation.ts";

const validate = (schema, httpPart, data) => validatorOf({ schema, httpPart })(data).value;
const countQuestion = (query) => countQuestionOf(validate(countParameters, "querystring", query));
const lookup = (text) => lookupOfBody(validate(containsBody, "body", parseJson(text, "the body")));

test("any field and values come through where, unsplit", () => {
  const fields = fc.oneof(fc.string(), fc.constantFrom("__proto__", "FIELD", "a.b"));
  const property = fc.property(fields, fc.array(fc.string(), { minLength: 1 }), (field, values) => {
    const { where } = countQuestion({ [`where.${field}`]: values, missing: field });
    expect([...where]).toEqual([[field, [...values, null]]]);
  });
  fc.assert(property, { seed: 4 });
});

test("relative times share one now", () => {
  const { from, to } = countQuestion({ from: "-2h", to: "-1h" });
  expect(to - from).toBe(3_600_000);
});

test.each([
  [{ form: "-1h" }, 'unknown parameter "form"; this call takes from, to, where.FIELD'],
  [{ from: ["-1h", "-2h"] }, "from: give it once"],
  [{ from: "2024-03-11T03:30 01:00" }, "write + as %2B"],
  [{ top: "0" }, "top:"],
  [{ top: "ten" }, "top: give it once, as a whole number"],
  [{ step: "1y" }, 'step: "1y" is not a step'],
  [{ tz: "Mars/Olympus" }, "is not a time zone"],
  [{ rolling: "7d" }, "needs step"],
  [{ maxLag: "2" }, "is not a duration"],
  [{ maxLag: "any" }, "is not a duration"],
  [{ maxPeerLag: "all" }, 'or "any"'],
  [{ partial: "yes" }, "true or false"],
])("%j is refused", (query, message) => {
  expect(() => countQuestion(query)).toThrow(message);
});

test("a URL and a body tolerate the same", () => {
  const tolerance = { maxLagMs: 2000, maxPeerLagMs: Infinity, partial: true };
  expect(countQuestion({ maxLag: "2s", maxPeerLag: "any", partial: "true" })).toMatchObject(tolerance);
  expect(lookup('{"keys": [], "maxLag": "2s", "maxPeerLag": "any", "partial": true}')).toMatchObject(
    tolerance,
  );
  expect(countQuestion({ partial: "false" }).partial).toBe(false);
});

test("no JSON number passes through a double", () => {
  const property = fc.property(fc.bigInt({ min: -(2n ** 70n), max: 2n ** 70n }), (id) => {
    const { keys, where } = lookup(`{"keys": [${id}, ["a", ${id}.0]], "where": {"shop": [${id}, null]}}`);
    expect(keys).toEqual([`${id}`, ["a", `${id}`]]);
    expect(where.get("shop")).toEqual([`${id}`, null]);
  });
  fc.assert(property, { seed: 5 });
});

test("an unpaired surrogate in a body's where selects the group that an event with it has", () => {
  const { where } = lookup(String.raw`{"keys": [], "where": {"shop": ["a\ud83d", "\ufeff\ud83d\ude00"]}}`);
  expect(where.get("shop")).toEqual(["a\ufffd", "\ufeff😀"]);
});

test("a key in a URL is JSON only where the sketch's key is composite", () => {
  const parameters = validate(containsParameters, "querystring", { key: '["a",4.2e1,true]' });
  expect(lookupOfParameters(sketchOf({ key: ["x", "y", "z"] }), parameters).keys).toEqual([
    ["a", "42", "true"],
  ]);
  expect(lookupOfParameters(sketchOf(), parameters).keys).toEqual(['["a",4.2e1,true]']);
});

test.each([
  ['{"keys": [1.5]}', "can't be a key"],
  ['{"keys": [null]}', "keys[0]: expected a string"],
  ['{"keys": [{"isLosslessNumber": true, "value": "1"}]}', "keys[0]: expected a string"],
  ['{"keys": ["a"], "where": {"page": []}}', "where.page:"],
  ['{"keys": ["a"]', "can't be read as JSON"],
  ["[".repeat(100_000) + "]".repeat(100_000), "can't be read as JSON"],
])("bad body %# is refused", (text, message) => {
  expect(() => lookup(text)).toThrow(message);
});
