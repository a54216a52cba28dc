// The shapes of the API's answers, as far as the page reads them. Only the type check uses this.

type Time = string;
type State = "never_delivered" | "delivered_not_seen" | "seen";
type Tone = "bad" | "warn" | "good" | "plain";
/** Parameters of a URL or a query. One with no value is left out, and a list is repeated. */
type Filters = Record<string, string | string[] | number | null | undefined>;
type Child = Node | string | false | null | undefined | Child[];

interface Status {
  version: string;
  mode: string;
  caught_up: boolean;
  behind: string | null;
  lag_records: number | null;
  events: number;
  rejected: number;
  skipped_records: number;
  damage: string | null;
  complete_since: Time | null;
  /** Null unless the service is a shard. */
  shards: { nodes: { url: string; has_other_settings: boolean }[] } | null;
  warnings: { message: string; events: number; job_id: string }[];
  receivers: {
    name: string;
    failing: boolean;
    failing_since: Time | null;
    error: string | null;
    pending: number;
  }[];
  witnesses: {
    name: string;
    state: "reading" | "stopped" | "failing" | "behind";
    read_until: Time;
    problems: string[];
  }[];
  writes_need_token: boolean;
  last_event_at: Time | null;
  /** The page adds this under a label filter. The time is null if no job matches. */
  filter?: { labels: string[]; last_job_at: Time | null };
}

type Counts = Record<State | "finished", number>;

interface JobRef {
  job_id: string;
  job_name: string | null;
}

/** What the advice in a list depends on. */
interface Advised {
  next_action: string;
  outcome: string | null;
  kind: string;
  /** How many rejects name the job. */
  rejects: number;
}

interface Standing {
  state: string;
  overdue: boolean;
  dismissed_at: Time | null;
}

/** The row of each named query. */
interface Queries {
  summary: {
    now: Time;
    window_seconds: number;
    owed: number;
    outside_window: number;
    no_origin: number;
    orphans: number;
    running: number;
    abandoned: number;
    unmatched: number;
    unseen_overdue: number;
    unmatched_receipts: number;
    missed: number;
    missed_runs: number;
    never_delivered_overdue: number;
    never_delivered_not_due: number;
    never_delivered_dismissed: number;
  };
  report: Counts & { surface: string; orphans: number; confirmed: number };
  daily: Counts & { day: string; surface: string };
  report_by_label: Counts & { value: string | null; orphans: number; confirmed: number };
  daily_by_label: Counts & { day: string; value: string | null };
  labels: { key: string; value: string | null };
  children: JobRef & Standing & { kind: string; summary: string | null };
  dismissed: JobRef & {
    surface: string;
    state: string;
    reason: string | null;
    dismissed_at: Time;
    actor: string | null;
    sent_by?: string | null;
    summary: string | null;
  };
  orphans: JobRef &
    Advised & {
      surface: string;
      thread: string | null;
      reason: string;
      finished_at: Time;
      summary: string | null;
    };
  waiting: JobRef & {
    waiting_for: string;
    waiter_surface: string | null;
    waiter_thread: string | null;
    parent_id: string | null;
    work_surface: string | null;
    summary: string | null;
    since: Time | null;
    due_at: Time | null;
    overdue: boolean;
  };
  routes: {
    owed_surface: string;
    landed_surface: string | null;
    jobs: number;
    misrouted: number;
    dead: boolean;
  };
  overdue: JobRef &
    Advised & { surface: string; state: string; due_at: Time; finished_at: Time | null };
  find: JobRef & {
    kind: string;
    surface: string;
    thread: string | null;
    state: string;
    reason: string | null;
    overdue: boolean;
    dated_at: Time;
    dismissed_at: Time | null;
    summary: string | null;
  };
  rejects: {
    id: number;
    received_at: Time;
    source: string;
    error: string;
    job_ids: string[] | null;
    payload: string;
  };
  findings: JobRef & {
    surface: string;
    finding: string;
    state: string;
    finished_at: Time | null;
    dismissed_at: Time | null;
  };
  unmatched_receipts: {
    occurred_at: Time;
    type: string;
    surface: string;
    thread: string | null;
    message_id: string;
    witness: string | null;
  };
  schedules: {
    job_name: string;
    schedule: string;
    timezone: string | null;
    last_run_at: Time | null;
    due_at: Time | null;
    missed: boolean;
    missed_runs: number;
    last_missed_at: Time | null;
    missed_times: Time[];
  };
  finding_counts: { surface: string; finding: string; jobs: number };
  latency: { surface: string; deliver_p95_seconds: number | null };
}

interface Rows<Row> {
  rows: Row[];
  /** Whether more rows follow. */
  more: boolean;
  /** Whether they include all that was acknowledged before the request. */
  caughtUp: boolean;
  /** The parameters whose value no job has. */
  unseen: string[];
}

interface JobEvent {
  type: string;
  occurred_at: Time;
  [field: string]: unknown;
}

interface Job extends JobRef {
  kind: string | null;
  summary: string | null;
  parent_id: string | null;
  surface: string;
  thread: string | null;
  origin_surface: string | null;
  outcome: string | null;
  started_at: Time | null;
  finished_at: Time | null;
  delivered_at: Time | null;
  seen_at: Time | null;
  due_at: Time | null;
  dismissed_at: Time | null;
  state: string;
  reason: string | null;
  next_action: string;
  overdue: boolean;
  findings: string[];
  result_ref: string | null;
  labels: Record<string, string> | null;
  confirmed_by: string | null;
  caught_up: boolean;
  judged_at: Time;
  may_look_at: Time | null;
  rejects: { id: number; error: string; source: string }[];
  events: JobEvent[];
  events_total: number;
  explanation: { verdict: string; next_step: string; findings: Record<string, string> };
}

/** What a view is given. */
interface Visit {
  params: URLSearchParams;
  status: Status;
  signal: AbortSignal;
}

/** What a view gives back. */
interface Screenful {
  title: string;
  body: Child;
}
