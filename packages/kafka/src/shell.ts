/** One line that a POSIX shell splits into just these words. */
export function shellLine(words: readonly (string | number)[]): string {
  const quoted = (word: string): string =>
    /^[\w.,:=/@-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
  return words.map(String).map(quoted).join(" ");
}
