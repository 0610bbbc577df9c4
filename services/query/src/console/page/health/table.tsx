import type { ComponentChildren, VNode } from "preact";

interface Props {
  heads: readonly string[];
  rows: readonly (readonly [name: string, ...cells: ComponentChildren[]])[];
}

/** Each cell carries its column's head, which a narrow screen shows beside it. */
export function Table({ heads, rows }: Props): VNode | null {
  if (rows.length === 0) return null;
  return (
    <table>
      <thead>
        <tr>
          {heads.map((head) => (
            <th key={head} scope="col">
              {head}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map(([name, ...cells]) => (
          <tr key={name}>
            <th scope="row" data-head={heads[0]}>
              {name}
            </th>
            {cells.map((cell, index) => (
              <td key={index} data-head={heads[index + 1]}>
                {cell}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
