// From rows of JSON to an ONNX file's results, on onnxruntime for Node or for the web.
import { readMetadata } from "./onnx_metadata.mjs";

const FORMAT_VERSION = 3;
export const BATCH_ROWS = 512; // A runtime's memory grows with the batch, and larger ones are no faster.
const ISO_DATE = /^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(?::\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?$/;
const CLOCKS = { naive: " without a time zone", zoned: " with a time zone" };

const isText = (kind) => kind === "category" || kind === "text";

function unixSeconds(text, wanted) {
  const [whole, time, fraction = "", zone] = ISO_DATE.exec(text) ?? [];
  const clock = zone ? (/[1-9]/.test(zone) ? "zoned" : wanted) : "naive";
  if (!whole || clock !== (wanted ?? clock)) return NaN;
  // Date.parse keeps only milliseconds, and reads a time without a zone as local.
  const zoned = whole.replace(fraction, "") + (time && !zone ? "Z" : "");
  return Date.parse(zoned.replace(" ", "T")) / 1000 + Number(fraction);
}

function convert(value, { column, kind, clock, ignored }, allowsGaps) {
  if (ignored) return isText(kind) ? "" : NaN;
  if (isText(kind)) {
    if (value === null || typeof value === "string") return value ?? "";
  } else if (value === null || Number.isNaN(value)) {
    if (allowsGaps) return NaN;
  } else {
    let number = typeof value === "boolean" ? Number(value) : value;
    if (kind === "date" && typeof value === "string") number = unixSeconds(value, clock);
    if (Number.isFinite(number) && (kind !== "boolean" || [0, 1].includes(number))) return number;
  }
  const wanted = kind + ((typeof value === "string" && CLOCKS[clock]) || "");
  throw new Error(`Column "${column}" (${wanted}) cannot take ${JSON.stringify(value)}.`);
}

function flatten(value, column, allowsGaps, [size, ...rest] = column.shape ?? []) {
  if (size === undefined) return [convert(value, column, column.allows_gaps ?? allowsGaps)];
  if (!Array.isArray(value) || value.length !== size) {
    throw new Error(`Each row of "${column.column}" must have shape [${column.shape.join(", ")}].`);
  }
  return value.flatMap((part) => flatten(part, column, allowsGaps, rest));
}

function toInputs(ort, { columns, row_shape: shape, allows_gaps: allowsGaps }, rows) {
  const cells = (row, column) => {
    if (!Object.hasOwn(row ?? {}, column.column)) {
      throw new Error(`Column "${column.column}" is missing. Write null for a gap.`);
    }
    return flatten(row[column.column], column, allowsGaps);
  };
  const tensor = ({ kind, dtype = "float64", shape = [] }, read) =>
    new ort.Tensor(isText(kind) ? "string" : dtype, rows.flatMap(read), [rows.length, ...shape]);
  if (shape === null) {
    const entry = (column) => [column.input, tensor(column, (row) => cells(row, column))];
    return Object.fromEntries(columns.map(entry));
  }
  const [{ kind, dtype }] = columns;
  const whole = { column: "x", kind: kind === "text" ? "text" : "number", dtype, shape };
  const list = (row) => (Array.isArray(row) ? row : columns.flatMap((column) => cells(row, column)));
  return { x: tensor(whole, (row) => flatten(list(row), whole, allowsGaps)) };
}

function toRow({ classes = {} }, outputs, index) {
  const nested = (data, [size, ...rest], at) =>
    size === undefined
      ? data[at]
      : Array.from({ length: size }, (_, offset) => nested(data, rest, at * size + offset));
  const row = {};
  for (const [name, { data, dims }] of Object.entries(outputs)) {
    row[name] = nested(data, dims.slice(1), index);
  }
  const byOutput = Array.isArray(classes) ? { probabilities: classes } : classes;
  for (const [name, labels] of Object.entries(byOutput)) {
    row[name.replace("probabilities", "class")] = labels[row[name].indexOf(Math.max(...row[name]))];
  }
  return row;
}

/** A function from a list of rows to a list of results. `model` holds the file's bytes. */
export async function openModel(ort, model) {
  const metadata = readMetadata(model);
  if (metadata.format_version > FORMAT_VERSION) {
    throw new Error("This file is from a newer keras-msrl. Use that version's kit.");
  }
  const session = await ort.InferenceSession.create(model);
  return async (rows) => {
    const outputs = await session.run(toInputs(ort, metadata, rows));
    return rows.map((_, at) => toRow(metadata, outputs, at));
  };
}
