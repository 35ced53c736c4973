import { createRequire } from "node:module";
import { setImmediate } from "node:timers/promises";
import { crc32, deflateSync } from "node:zlib";
import type { RenderedImage } from "@resvg/resvg-js";
import { fontsFor } from "./fonts.ts";

// resvg is native code that most commands never need, so it is loaded on use.
const require = createRequire(import.meta.url);

/** A page-wide figure comes out above 300 dots an inch. */
const ZOOM = 2.5;

const SIGNATURE = Buffer.from("\x89PNG\r\n\x1a\n", "latin1");
/** Eight bits each for red, green, blue and alpha, deflated, and not interlaced. */
const PIXEL_FORMAT = Buffer.of(8, 6, 0, 0, 0);

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

function chunk(type: string, ...data: Buffer[]): Buffer[] {
  const body = Buffer.concat([Buffer.from(type), ...data]);
  return [uint32(body.length - type.length), body, uint32(crc32(body))];
}

/** Flat colours need no filter. This takes a third of the time of resvg's own encoder, and its files are smaller. */
function encode({ width, height, pixels }: RenderedImage, scratch: Buffer): Uint8Array {
  const stride = 4 * width;
  const size = height * (1 + stride);
  const rows = size <= scratch.length ? scratch.subarray(0, size) : Buffer.allocUnsafe(size);
  for (let y = 0; y < height; y++) {
    // Each row begins with the number of its filter.
    const start = rows.writeUInt8(0, y * (1 + stride));
    pixels.copy(rows, start, y * stride, (y + 1) * stride);
  }
  return Buffer.concat([
    SIGNATURE,
    ...chunk("IHDR", uint32(width), uint32(height), PIXEL_FORMAT),
    ...chunk("IDAT", deflateSync(rows, { level: 3 })),
    ...chunk("IEND"),
  ]);
}

function drawn(svg: string, zoom: number, scratch = Buffer.alloc(0)): Uint8Array {
  const { Resvg }: typeof import("@resvg/resvg-js") = require("@resvg/resvg-js");
  const font = { fontFiles: fontsFor(svg), loadSystemFonts: false };
  return encode(new Resvg(svg, { fitTo: { mode: "zoom", value: zoom }, background: "white", font }).render(), scratch);
}

/** Draws an SVG on white. */
export const toPng = (svg: string, zoom = ZOOM): Uint8Array => drawn(svg, zoom);

/** Holds a figure that fills a page. */
const SCRATCH_BYTES = 30e6;

/** As `toPng`, for many figures. */
export async function toPngs(svgs: string[]): Promise<Uint8Array[]> {
  const scratch = Buffer.allocUnsafe(SCRATCH_BYTES);
  const pngs: Uint8Array[] = [];
  for (const svg of svgs) {
    pngs.push(drawn(svg, ZOOM, scratch));
    // An image's pixels, about 20 MB, are freed in the turn of the event loop after it is collected.
    // Left to itself, V8 would let several pile up, and then go through the whole heap.
    globalThis.gc?.({ type: "minor" });
    await setImmediate();
  }
  return pngs;
}
