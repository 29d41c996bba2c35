import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import { number } from "../ui/format";

/** More rows are drawn when asked for. Search and sorting cover all of them. */
const PAGE = 100;

export interface Column<Row> {
  heading: string;
  /** What it sorts by. */
  value(row: Row): number | string;
  cell(row: Row): ComponentChildren;
  isWide?: boolean;
}

interface Props<Row> {
  title: string;
  rows: Row[];
  columns: Column<Row>[];
}

/** So that 192.0.2.9 comes before 192.0.2.10. */
const collator = new Intl.Collator("en", { numeric: true });

/** So that "jose" finds José. */
const plain = (text: string) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

/** The rows stay in the order that they are given in until a heading is pressed. */
export function CallerTable<Row extends { caller: string }>({ title, rows, columns }: Props<Row>) {
  const [search, setSearch] = useState("");
  const [order, setOrder] = useState<{ index: number; isRising: boolean }>();
  const [length, setLength] = useState(PAGE);
  const name = (row: Row) => row.caller;
  const all: Column<Row>[] = [{ heading: "Caller", value: name, cell: name }, ...columns];

  const sorted = useMemo(() => {
    const column = order && all[order.index];
    if (!column) return rows;
    const compare = (a: number | string, b: number | string) =>
      typeof a === "number" ? a - Number(b) : collator.compare(a, String(b));
    const sign = order.isRising ? 1 : -1;
    return [...rows].sort((a, b) => sign * compare(column.value(a), column.value(b)));
  }, [rows, order]);
  const found = useMemo(() => {
    const wanted = plain(search.trim());
    return wanted ? sorted.filter((row) => plain(row.caller).includes(wanted)) : sorted;
  }, [sorted, search]);

  const sortBy = (index: number) => {
    const isText = rows[0] !== undefined && typeof all[index]?.value(rows[0]) === "string";
    setOrder({ index, isRising: order?.index === index ? !order.isRising : isText });
  };
  const direction = order?.isRising ? "ascending" : "descending";
  return (
    <div class="callers">
      <div class="callers-head">
        <h3>{title}</h3>
        <small role="status">
          {found.length < rows.length && `${number(found.length)} of `}
          {number(rows.length)}
        </small>
        {(rows.length > 5 || search) && (
          <input
            type="search"
            aria-label={`Search: ${title}`}
            placeholder="Search"
            value={search}
            onInput={({ currentTarget }) => setSearch(currentTarget.value)}
          />
        )}
      </div>
      <div class="callers-rows">
        <table aria-label={title}>
          <thead>
            <tr>
              {all.map(({ heading, isWide }, index) => (
                <th
                  scope="col"
                  class={isWide ? "wide" : undefined}
                  aria-sort={order?.index === index ? direction : undefined}
                >
                  <button type="button" onClick={() => sortBy(index)}>
                    {heading}
                  </button>
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {found.slice(0, length).map((row) => (
              <tr>
                <th scope="row">{row.caller}</th>
                {columns.map(({ cell }) => (
                  <td>{cell(row)}</td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
        {found.length > length && (
          <button type="button" class="button small" onClick={() => setLength(2 * length)}>
            Show more of the other {number(found.length - length)}
          </button>
        )}
      </div>
    </div>
  );
}
