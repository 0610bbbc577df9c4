const NEWLINE = 0x0a;

/** Cuts a body into runs of whole lines, each ending soon after `runBytes`. Only lines that span chunks are copied. */
export function* runsOfLines(chunks: readonly Buffer[], runBytes: number): Generator<Buffer> {
  let unfinished: Buffer[] = [];
  for (const chunk of chunks) {
    const wholeEnd = chunk.lastIndexOf(NEWLINE) + 1;
    let start = 0;
    if (wholeEnd > 0 && unfinished.length > 0) {
      start = chunk.indexOf(NEWLINE) + 1;
      yield Buffer.concat([...unfinished, chunk.subarray(0, start)]);
      unfinished = [];
    }
    while (start < wholeEnd) {
      const end = chunk.indexOf(NEWLINE, start + runBytes) + 1 || wholeEnd;
      yield chunk.subarray(start, end);
      start = end;
    }
    if (wholeEnd < chunk.length) unfinished.push(chunk.subarray(wholeEnd));
  }
  if (unfinished.length > 0) yield Buffer.concat(unfinished);
}
