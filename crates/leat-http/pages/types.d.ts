// What servers and workers send. The server's OpenAPI document and `leat::Report` are the authorities.

export interface Job {
  id: string;
  name: string;
  kind: "sql" | "command" | "run";
  template: string | null;
  status: string;
  reason: string | null;
  exit_code: number | null;
  submitted_at: string;
  started_at: string | null;
  finished_at: string | null;
  server: string | null;
  state: string | null;
  attempts: Attempt[];
}

export interface Attempt {
  number: number;
  server: string;
  started_at: string;
  ended_at: string | null;
  reason: string | null;
}

export interface Definition {
  sql?: string;
  command?: string[];
  run?: { state: string; coordinator?: string | null };
}

export interface LogChunk {
  text: string;
  next: number;
  skipped: boolean;
  more: boolean;
  complete: boolean;
}

export interface Template {
  name: string;
  description?: string | null;
  parameters: Parameter[];
}

export interface Parameter {
  name: string;
  type: "string" | "integer" | "number" | "boolean";
  default?: string | number | boolean | null;
  description?: string | null;
}

export interface Server {
  id: string;
  address: string;
  started_at: string;
}

export interface Report {
  job: string;
  worker: string | null;
  bounded: boolean;
  stages: Stage[];
  status: Status | null;
  rows: Totals;
  input: Progress | null;
  unread_unit: "bytes" | "records" | null;
  restore: Progress | null;
  history: Sample[];
  rejects: Reject[] | null;
}

export interface Progress {
  done: number;
  size: number;
}

export interface Stage {
  name: string;
  kind: string;
  detail: string;
  senders: number[];
  sinks: string[];
}

export interface Status {
  run: { id: string; key: string | null; status: string; reason: string | null; commits: number };
  workers: string[];
  tasks: Task[];
}

export interface Task {
  id: string;
  operator: string;
  owner: string | null;
  standbys: string[];
  lags: Record<string, number>;
  intended: string | null;
  reason: string | null;
  finished: boolean;
  watermark: string | null;
  waiting_for: string | null;
  state_bytes: number;
}

export interface Totals {
  read: Record<string, number>;
  written: Record<string, number>;
  undecodable: number;
  uncomputable: number;
  late: number;
}

export interface Sample {
  time: number;
  read: number | null;
  written: number | null;
  unread: number | null;
  watermark: number | null;
  state_bytes: number | null;
}

export interface Reject {
  kind: string;
  place: string | null;
  reason: string;
  record: string;
}
