// Runs a cell and a command in a sandbox on a server, with the types that are generated from openapi.yaml.
// Set CELLWALL_URL and CELLWALL_TOKEN, compile it with `tsc`, and run it with Node.js 18 or later.

import type { components } from '../../labextension/src/openapi';

type Schemas = components['schemas'];
declare const process: { env: Record<string, string | undefined>; stdout: { write(text: string): void } };

const base = `${process.env.CELLWALL_URL?.replace(/\/$/, '')}/cellwall/v1`;

async function send(method: string, route: string, body?: object | string): Promise<Response> {
  const response = await fetch(`${base}/${route}`, {
    method,
    headers: { Authorization: `token ${process.env.CELLWALL_TOKEN}` },
    body: typeof body === 'object' ? JSON.stringify(body) : body
  });
  if (!response.ok) {
    const { error } = (await response.json()) as { error: Schemas['Error'] };
    throw new Error(`${error.message} [${error.code}]`);
  }
  return response;
}

async function* lines({ body }: Response): AsyncGenerator<Schemas['Line']> {
  let rest = '';
  for await (const text of body?.pipeThrough(new TextDecoderStream()) ?? []) {
    const whole = (rest + text).split('\n');
    rest = whole.pop() ?? '';
    yield* whole.map(line => JSON.parse(line) as Schemas['Line']);
  }
}

const order: Schemas['NewSandbox'] = { program: true, profile: { memory: '1GiB', preload: [] } };
const { id } = (await (await send('POST', 'sandboxes', order)).json()) as Schemas['Sandbox'];
try {
  await send('PUT', `sandboxes/${id}/files/sales.csv`, 'region,total\nnorth,10\nsouth,32\n');

  const cell: Schemas['Code'] = {
    code: "import csv; print('total:', sum(int(row['total']) for row in csv.DictReader(open('sales.csv'))))"
  };
  for await (const { type, content, error } of lines(await send('POST', `sandboxes/${id}/execute`, cell))) {
    if (type === 'stream') {
      process.stdout.write(String(content?.text));
    } else if (type === 'error' || type === 'failure') {
      throw new Error(error?.message ?? String(content?.evalue));
    }
  }

  const command: Schemas['CommandOrder'] = { command: 'wc -l sales.csv' };
  const done = (await (
    await send('POST', `sandboxes/${id}/commands`, command)
  ).json()) as Schemas['CommandResult'];
  process.stdout.write(done.stdout);
} finally {
  await send('DELETE', `sandboxes/${id}`);
}
