// Usage: node serve_onnx.mjs MODEL.onnx < rows.jsonl
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import ort from "onnxruntime-node";
import { BATCH_ROWS, openModel } from "./rows.mjs";

async function serve(path) {
  if (!path) throw new Error("Usage: node serve_onnx.mjs MODEL.onnx < rows.jsonl");
  const predict = await openModel(ort, readFileSync(path));
  const answer = async (rows) =>
    console.log((await predict(rows)).map((result) => JSON.stringify(result)).join("\n"));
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
