// onnxruntime for JavaScript does not expose a file's metadata, so this reads it from the protobuf.

const METADATA_PROPS = 14; // Field numbers in onnx.proto.
const KEY = 1;
const VALUE = 2;
const LENGTH_DELIMITED = 2; // ModelProto's other fields are varints.

export function readMetadata(model) {
  for (const [number, bytes] of fields(model)) {
    if (number !== METADATA_PROPS) continue;
    const entry = new Map(fields(bytes));
    const text = (field) => new TextDecoder().decode(entry.get(field));
    if (text(KEY) === "keras_msrl") return JSON.parse(text(VALUE));
  }
  throw new Error("This file was not exported by keras-msrl.");
}

function* fields(message) {
  let at = 0;
  const varint = () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = message[at++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  };
  while (at < message.length) {
    const tag = varint();
    const size = varint();
    if (tag % 8 === LENGTH_DELIMITED) yield [tag >> 3, message.subarray(at, (at += size))];
  }
}
