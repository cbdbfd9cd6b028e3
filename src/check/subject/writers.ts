// The user's functions that may change a variable which others read.

import type { Tool } from '../../kernel/tools/tool.ts';
import { resolveWorkflow } from '../../kernel/workflow/machine-workflow.ts';
import { SharedVariables, type Writer } from '../hooks/source.ts';
import { codeOf } from './workflow-traits.ts';

const RUN = ['afterReply', 'beforeToolCall', 'afterToolCall', 'shouldStopAfterTurn'];
const NOT_RUN = ['onApproval', 'transformContext', 'convertToLlm', 'onOverflow', 'commit'];

/** `agents` are the options of an agent and of those nested in it, and `tools` all of theirs. */
export function sharedVariablesOf(agents: readonly object[], tools: readonly Tool[]): SharedVariables {
  const ofAgent = (options: object): Writer[] =>
    [...RUN, ...NOT_RUN].map((name) => ({ name, code: Reflect.get(options, name), isRun: RUN.includes(name) }));
  const ofTool = (tool: Tool): Writer[] =>
    (['execute', 'reconcile', 'needsApproval'] as const).map((field) => ({
      name: `the ${field} of ${tool.name}`,
      code: tool[field],
      isRun: field === 'needsApproval',
    }));
  const ofWorkflow = (options: object): Writer[] =>
    codeOf(resolveWorkflow(Reflect.get(options, 'workflow'))).map((code) => ({
      name: 'the workflow',
      code,
      isRun: false,
    }));
  return new SharedVariables([...agents.flatMap(ofAgent), ...agents.flatMap(ofWorkflow), ...tools.flatMap(ofTool)]);
}
