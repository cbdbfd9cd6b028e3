// Cuts a stream of bytes into lines, and holds no more of one than its limit.

const NEWLINE = 0x0a;

export interface LineListener {
  line(bytes: Uint8Array): void;
  /** Called once for a line, as soon as it passes the limit. The rest of that line is skipped. */
  tooLong(): void;
}

export class LineReader {
  readonly #maxBytes: number;
  readonly #listener: LineListener;
  #pieces: Uint8Array[] = [];
  #length = 0;
  #isSkipping = false;

  constructor(maxBytes: number, listener: LineListener) {
    this.#maxBytes = maxBytes;
    this.#listener = listener;
  }

  push(chunk: Uint8Array): void {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      this.#add(chunk.subarray(start, end));
      this.endLine();
      start = end + 1;
    }
    this.#add(chunk.subarray(start));
  }

  /** Call it when the stream ends too: the last line needs no line end. */
  endLine(): void {
    const pieces = this.#pieces;
    this.#pieces = [];
    this.#length = 0;
    this.#isSkipping = false;
    if (pieces.length > 0) this.#listener.line(Buffer.concat(pieces));
  }

  #add(piece: Uint8Array): void {
    if (this.#isSkipping || piece.length === 0) return;
    this.#length += piece.length;
    if (this.#length <= this.#maxBytes) {
      this.#pieces.push(piece);
      return;
    }
    this.#pieces = [];
    this.#isSkipping = true;
    this.#listener.tooLong();
  }
}
