/** Routes a job's output: it is sent as that of the step which writes it, or muted on a replay. */

import { StreamLink, writeEntry } from "../../entries.js";
import { JOB_EVENT_HEADER } from "../../forms.js";
import { toJson } from "../../json.js";
import { type Batch, type Identity, type Ledger } from "../../ledger.js";
import { PendingAck } from "../../pending-ack.js";
import { type Sink, StreamProducer } from "../../producer.js";
import { checkName, JOB_PREFIX, StreamRef } from "../../stream-ref.js";
import type { TraceContext } from "../../trace.js";
import type { PayloadForm } from "../../values.js";
import { type Journal, producerOf } from "./journal.js";
import { OUTSIDE, type Scope } from "./scope.js";

/** Writes a job's own stream. What it writes inside a step belongs to that step. */
export class JobOutput extends StreamProducer {
  readonly #journal: Journal;
  #children = 0;

  /** @internal */
  constructor(journal: Journal, name: StreamRef) {
    super(journal.connection, name, new OwnStream(journal));
    this.#journal = journal;
  }

  /**
   * Opens a stream that shows in the job's view under `name`. If the enclosing step or the attempt
   * ends before it is closed, the server closes it as cancelled.
   */
  child(name: string): StreamProducer {
    checkName("a child stream's name", name);
    const { connection, job, attempt } = this.#journal;
    const stream = new StreamRef(JOB_PREFIX + job, `${attempt}.${++this.#children}`);
    // The engine closes the stream whatever happens, so followers need never give up on it.
    const link = new StreamLink(name, stream, { patienceMs: 0 });
    return new StreamProducer(connection, stream, new ChildStream(this.#journal, link));
  }
}

/** A pipe's entries that travel in one batch share the ledger's answer, and so take one turn. */
const answersInTurn = new WeakMap<PendingAck, PendingAck>();

abstract class Route implements Sink {
  /** A pipe's entries that were sealed by one record share an answer. */
  #lastMuted: { order: number; ack: PendingAck } | undefined;

  constructor(
    protected readonly journal: Journal,
    protected readonly ledger: Ledger,
  ) {}

  get next(): Identity {
    return this.ledger.next;
  }

  get trace(): TraceContext | undefined {
    return this.journal.trace;
  }

  abstract enter(batch: Batch, forms: object[]): PendingAck;
  abstract flush(): Promise<void>;

  /**
   * Counts a batch, and has it sent unless it is muted. Either way its answer takes a turn, since
   * the handler may go on to a call from there. A pipe's entries count one by one, because they
   * are gathered differently in each run. `content` is what a replay knows the batch by.
   */
  protected write(
    step: string,
    batch: Batch,
    forms: object[],
    content: string,
    send: () => PendingAck,
  ): PendingAck {
    const { journal } = this;
    if (journal.phase === "suspended") return new PendingAck(new Promise(() => {}));
    journal.stir();
    const scope = journal.replay.scope(step);
    const isEvent = forms.length === 1 && (forms[0] as PayloadForm).headers?.[JOB_EVENT_HEADER];
    const jobs = forms.filter((form) => "job" in form).length;
    const muted = scope.count(isEvent ? "events" : "data", jobs, content);
    if (muted) {
      const { order } = muted;
      if (batch.mayGather && this.#lastMuted?.order === order) return this.#lastMuted.ack;
      const answer = Promise.resolve({ first: 0, next: 0, duplicate: true, jobs: muted.jobs });
      this.#lastMuted = { order, ack: this.#inTurn(order, new PendingAck(answer)) };
      return this.#lastMuted.ack;
    }

    journal.hasUnsealedOutput = true;
    // Each job's id is noted once, so its batch takes in nothing more.
    if (jobs > 0) batch.mayGather = false;
    const ack = send();
    if (jobs > 0) noteJobs(scope, ack);
    // Until a scope has made a call, there is no result that this answer could overtake.
    if (!scope.hasCalls) return ack;
    const inTurn = answersInTurn.get(ack) ?? this.#inTurn(journal.replay.nextOrder(), ack);
    if (batch.mayGather) answersInTurn.set(ack, inTurn);
    return inTurn;
  }

  #inTurn(order: number, ack: PendingAck): PendingAck {
    const answer = this.journal.keepBusy(async () => {
      const answer = await ack.answer;
      await this.journal.turns.take(order);
      return answer;
    });
    // The caller need not await it.
    answer.catch(() => {});
    return new PendingAck(answer, ack.onSeen);
  }
}

function noteJobs(scope: Scope, { answer }: PendingAck): void {
  const enqueuing: Promise<void> = answer
    .then(({ jobs }) => jobs.forEach((job) => scope.enqueued.push(job)))
    // The batch's own answer reports a refusal.
    .catch(() => {})
    .then(() => {
      if (scope.enqueuing === enqueuing) scope.enqueuing = undefined;
    });
  scope.enqueuing = enqueuing;
}

class OwnStream extends Route {
  constructor(journal: Journal) {
    super(journal, journal.ledger);
  }

  enter(batch: Batch, forms: object[]): PendingAck {
    const step = this.journal.scopeKey;
    batch.producer = producerOf(step);
    return this.write(step, batch, forms, batch.entries, () => this.ledger.enter(batch));
  }

  flush(): Promise<void> {
    return this.journal.flush();
  }
}

/** Its link is output of the scope that opened it, and so is a batch that no step writes. */
class ChildStream extends Route {
  readonly #step: string;
  /** Unlike the name of its stream, that of its link is the same in every run. */
  readonly #name: string;
  /** It is there until it has been sent. */
  #link: Batch | undefined;
  /** The answer to the link, until a batch has been queued. */
  #linking: Promise<unknown> | undefined;
  /** The last of the journal's records that a batch of this stream was queued behind. */
  #behind: Promise<unknown> | undefined;

  constructor(journal: Journal, link: StreamLink) {
    super(journal, journal.ledgerOf(link.stream));
    this.#step = journal.scopeKey;
    this.#name = link.name;
    const form = writeEntry(link);
    const batch = { entries: toJson(form), producer: producerOf(this.#step) };
    this.#link = batch;
    this.write(this.#step, batch, [form], `${link.name}\n`, () => this.#sendLink(batch));
  }

  enter(batch: Batch, forms: object[]): PendingAck {
    const { journal } = this;
    const caller = journal.scopeKey;
    const writer = caller === OUTSIDE ? this.#step : caller;
    batch.producer = producerOf(writer);
    return this.write(writer, batch, forms, `${this.#name}\n${batch.entries}`, () => {
      // The replay muted the link, and the stream of the earlier run is closed. This one takes over.
      if (this.#link) this.#sendLink(this.#link);
      const children = journal.unsealedChildren.get(writer) ?? new Set();
      journal.unsealedChildren.set(writer, children.add(this.ledger));
      // The engine tells by their order which of a child's batches a record has sealed.
      if (this.#behind !== journal.lastRecord) {
        batch.after = this.#behind = journal.lastRecord;
        batch.mayGather = false;
      }
      // The stream belongs to the step whose batch creates it, so no other may overtake the link.
      if (this.#linking && writer !== this.#step) {
        batch.after = Promise.all([batch.after, this.#linking]);
        batch.mayGather = false;
      }
      this.#linking = undefined;
      const ack = this.ledger.enter(batch);
      ack.answer.catch((error: unknown) => journal.noteFailure(error));
      return ack;
    });
  }

  flush(): Promise<void> {
    return this.ledger.flush();
  }

  #sendLink(link: Batch): PendingAck {
    this.#link = undefined;
    const ack = this.journal.ledger.enter(link);
    this.#linking = ack.answer;
    return ack;
  }
}
