// Usage: node serve_onnx.mjs MODEL.onnx < rows.jsonl
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import ort from "onnxruntime-node";
import { readMetadata } from "./onnx_metadata.mjs";

const FORMAT_VERSION = 2;
const BATCH_ROWS = 512; // A runtime's memory grows with the batch, and larger ones are no faster.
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

function toInputs({ columns, row_shape: shape, allows_gaps: allowsGaps }, rows) {
  const cells = (row, column) => {
    if (!Object.hasOwn(row ?? {}, column.column)) {
      throw new Error(`Column "${column.column}" is missing. Write null for a gap.`);
    }
    return flatten(row[column.column], column, allowsGaps);
  };
  const tensor = ({ kind, shape = [] }, read) =>
    new ort.Tensor(isText(kind) ? "string" : "float64", rows.flatMap(read), [rows.length, ...shape]);
  if (shape === null) {
    const entry = (column) => [column.input, tensor(column, (row) => cells(row, column))];
    return Object.fromEntries(columns.map(entry));
  }
  const whole = { column: "x", kind: columns[0].kind === "text" ? "text" : "number", shape };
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

async function serve(path) {
  if (!path) throw new Error("Usage: node serve_onnx.mjs MODEL.onnx < rows.jsonl");
  const model = readFileSync(path);
  const metadata = readMetadata(model);
  if (metadata.format_version > FORMAT_VERSION) {
    throw new Error("This file is from a newer keras-msrl. Use that version's kit.");
  }
  const session = await ort.InferenceSession.create(model);
  const answer = async (rows) => {
    const outputs = await session.run(toInputs(metadata, rows));
    console.log(rows.map((_, at) => JSON.stringify(toRow(metadata, outputs, at))).join("\n"));
  };
  const waiting = [];
  for await (const line of createInterface({ input: process.stdin })) {
    if (line.trim()) waiting.push(JSON.parse(line));
    if (waiting.length === BATCH_ROWS) await answer(waiting.splice(0));
  }
  if (waiting.length) await answer(waiting);
}

serve(process.argv[2]).catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
  process.stdin.destroy();
});
