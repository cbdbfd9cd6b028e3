// What a machine cannot say about its own picture. A state or transition that is not named here is still drawn.

export interface Hints {
  direction: 'DOWN' | 'RIGHT';
  /** One line for each of ELK's layers. `*` is the root, and `.` leaves a column empty. cells.ts places the others. */
  layers: string;
  /** Paths that are drawn bold, and as straight as they can be. */
  main: string[];
  /** Exits that are drawn as a stub, unless they are on a main path or their state's only one. */
  stubs: { from?: string; to?: string }[];
  legend: string;
}

export const NO_HINTS: Hints = { direction: 'RIGHT', layers: '', main: [], stubs: [], legend: '' };

export const HINTS: Record<string, Hints> = {
  agent: {
    direction: 'RIGHT',
    layers: `
      running-elsewhere
      restoring
      idle               interrupted
      running`,
    main: ['idle running idle'],
    stubs: [],
    legend: '',
  },
  run: {
    direction: 'DOWN',
    layers: `
      .             starting
      .             steering-drain
      .             .               admitting
      .             streaming       .                  .             follow-up-check  released
      .             replied         retrying           output-check  .                *
      turn-end      tool-preflight  .                  .             closing          aborting
      tool-results  .               awaiting-approval  .             ending
      .             tool-batch      .                  .             done`,
    main: [
      'starting steering-drain streaming replied tool-preflight tool-batch tool-results turn-end steering-drain',
      'replied turn-end',
      'steering-drain follow-up-check closing ending done',
    ],
    stubs: [{ to: 'closing' }, { from: 'starting' }, { from: 'output-check' }],
    legend: 'more exits, most to closing',
  },
  tool: {
    direction: 'DOWN',
    layers: `
      .                  new
      .                  checking
      held
      awaiting-approval
      .                  ready
      .                  starting
      .                  executing
      awaiting-result    .          blocked
      receiving          .          recovering
      refusing
      *                  done`,
    main: ['new checking ready starting executing done'],
    stubs: [
      { from: 'new' },
      { to: 'done' },
      { from: 'starting' },
      { from: 'recovering' },
      { from: 'checking', to: 'refusing' },
      { from: 'awaiting-result', to: 'refusing' },
      { to: 'receiving', from: 'executing' },
    ],
    legend: '',
  },
};

export interface Cell {
  layer: number;
  column: number;
}

export const isMain = ({ main }: Hints, ...paths: string[]): boolean =>
  main.some((line) => ` ${line} `.includes(` ${paths.join(' ')} `));
