import type { ComponentChildren, VNode } from "preact";

interface Props {
  headings: readonly string[];
  rows: readonly (readonly [name: string, ...cells: ComponentChildren[]])[];
}

/** Each cell carries its column's heading, which a narrow screen shows beside it. */
export function Table({ headings, rows }: Props): VNode | null {
  if (rows.length === 0) return null;
  return (
    <table>
      <thead>
        <tr>
          {headings.map((heading) => (
            <th key={heading} scope="col">
              {heading}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map(([name, ...cells]) => (
          <tr key={name}>
            <th scope="row" data-head={headings[0]}>
              {name}
            </th>
            {cells.map((cell, index) => (
              <td key={index} data-head={headings[index + 1]}>
                {cell}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
