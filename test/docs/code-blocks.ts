// Finds the TypeScript blocks of a Markdown page.

export interface CodeBlock {
  page: string;
  /** The line of the opening fence, from 1. */
  line: number;
  extension: 'ts' | 'tsx';
  /** The words after the language. */
  marks: string[];
  code: string;
}

const FENCED = /^(?<indent> *)(?<fence>`{3,})(?<info>[^`\n]*)\n(?<body>[^]*?)^ *\k<fence>`* *$/gm;
const EXTENSIONS = { ts: 'ts', typescript: 'ts', tsx: 'tsx' };

export function codeBlocks(page: string, markdown: string): CodeBlock[] {
  const text = markdown.replace(/^\uFEFF/, '').replaceAll('\r\n', '\n');
  return [...text.matchAll(FENCED)].flatMap(({ index, groups: { indent, info, body } }) => {
    const [language, ...marks] = info.trim().split(/\s+/);
    const extension = EXTENSIONS[language];
    const line = text.slice(0, index).split('\n').length;
    return extension
      ? [{ page, line, extension, marks, code: body.replaceAll(new RegExp(`^${indent}`, 'gm'), '') }]
      : [];
  });
}
