//! Runs one queue. The [`Machine`] decides; this loop only does its I/O and reads the clock.

mod attempts;
mod concurrency;
mod consumer;
mod machine;
mod sizing;
mod sync;
mod usage;

use std::{
    future::{pending, ready},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, OptionFuture},
};
use postrider_broker::Ticket;
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep_until},
};
use uuid::Uuid;

use self::{
    attempts::{Attempts, Exit},
    concurrency::Concurrency,
    consumer::{Consumer, Source},
    machine::{
        Machine, Setup,
        messages::{Command, Event, Orders, Request},
    },
    sync::{Synced, Syncer},
};
use crate::{Queue, lease::Renewal, shared::Shared, vitals::SharedLoad};

/// A queue with nothing to wait for still wakes this often.
const IDLE_WAKE: Duration = Duration::from_secs(3600);

pub(crate) struct QueueRunner {
    shared: Arc<Shared>,
    queue: Queue,
    machine: Machine,
    renewals: watch::Receiver<Renewal>,
    attempts: Attempts,
    exits: mpsc::UnboundedReceiver<Exit>,
    source: Arc<Source>,
    consumer: Option<Consumer>,
    /// Here between syncs, and inside the future during one.
    syncer: Option<Syncer>,
    sync: Option<BoxFuture<'static, Synced>>,
}

impl QueueRunner {
    pub(crate) fn new(
        shared: &Arc<Shared>,
        queue: &Queue,
        load: SharedLoad,
        renewals: watch::Receiver<Renewal>,
    ) -> Self {
        let concurrency = Concurrency::new(queue, load);
        let setup = Setup {
            slots: concurrency.get(),
            prefetch: queue.prefetch_for(concurrency.get()),
            may_widen_prefetch: queue.prefetch.is_none(),
            batch_kinds: shared
                .settings
                .batch_kinds
                .iter()
                .map(|(_, batching)| *batching)
                .collect(),
            quarantine: shared.quarantine.clone(),
        };
        let (exit_sender, exits) = mpsc::unbounded_channel();
        Self {
            shared: Arc::clone(shared),
            queue: queue.clone(),
            machine: Machine::new(setup, Uuid::now_v7),
            renewals,
            attempts: Attempts::new(shared, &queue.name, concurrency, exit_sender),
            exits,
            source: Source::new(shared, &queue.name),
            consumer: None,
            syncer: Some(Syncer::new(shared, &queue.name)),
            sync: None,
        }
    }

    pub(crate) async fn run(mut self) {
        let shared = Arc::clone(&self.shared);
        let mut drained = pin!(shared.stages.drain.cancelled().fuse());
        let mut halted = pin!(shared.stages.halt.cancelled().fuse());
        let mut timer = pin!(sleep_until(Instant::now()));
        self.follow_renewal();
        self.machine.warm_up(Instant::now());
        loop {
            self.step();
            if self.machine.is_finished() {
                return;
            }
            // A timer that is early only costs a step, so it is never moved later.
            let now = Instant::now();
            let wake = self.machine.next_wake(now).unwrap_or(now + IDLE_WAKE);
            if wake < timer.deadline() || timer.is_elapsed() {
                timer.as_mut().reset(wake);
            }
            tokio::select! {
                Some(synced) = OptionFuture::from(self.sync.as_mut()) => self.apply(synced),
                Some(exit) = self.exits.recv() => self.note_exit(exit),
                tickets = receive(&mut self.consumer) => self.note_tickets(tickets),
                Ok(()) = self.renewals.changed() => self.follow_renewal(),
                () = &mut drained => self.tell(Event::Drain),
                () = &mut halted => {
                    self.collect_exits();
                    self.tell(Event::Halt);
                }
                () = &mut timer => {}
            }
        }
    }

    fn tell(&mut self, event: Event) {
        self.machine.handle(event, Instant::now());
    }

    fn step(&mut self) {
        self.collect_exits();
        let slots = self.attempts.concurrency.get();
        self.tell(Event::Resized { slots, prefetch: self.queue.prefetch_for(slots) });
        for command in self.machine.step(Instant::now()) {
            self.execute(command);
        }
        let Attempts { concurrency, metrics, .. } = &mut self.attempts;
        concurrency.is_behind = self.machine.is_behind(Instant::now());
        concurrency.show(self.machine.busy_slots(), self.machine.tasks_per_second());
        metrics.slots.set(slots);
        metrics.busy_slots.set(self.machine.busy_slots());
        metrics.held_tickets.set(self.machine.waiting_tickets());
    }

    fn execute(&mut self, command: Command) {
        match command {
            Command::Sync(request) => self.begin_sync(request),
            Command::Start(starters) => self.attempts.start(&starters),
            Command::Stop { attempt_id, reason } => self.attempts.stop(attempt_id, reason),
            Command::Consume { prefetch } => self.consumer = Some(self.source.open(prefetch)),
            Command::Ack { tag } => {
                if let Some(consumer) = &self.consumer {
                    consumer.ack_through(tag);
                }
            }
            Command::Return => self.consumer = None,
        }
    }

    fn begin_sync(&mut self, request: Request) {
        let Some(syncer) = self.syncer.take() else { return };
        let ended = self.attempts.take_ended(&request);
        let mut sync = syncer.sync(request, ended, self.attempts.usage.take()).boxed();
        // The first poll sends the request, which should not wait for handlers to start.
        if let Some(synced) = sync.as_mut().now_or_never() {
            sync = ready(synced).boxed();
        }
        self.sync = Some(sync);
    }

    fn apply(&mut self, Synced { syncer, request, ended, answer, claimed }: Synced) {
        (self.sync, self.syncer) = (None, Some(syncer));
        self.attempts.conclude(ended, &answer);
        self.attempts.add_claimed(claimed);
        self.tell(Event::Answer(request, answer));
    }

    fn note_exit(&mut self, exit: Exit) {
        let event = self.attempts.exit(exit);
        self.tell(event);
    }

    /// Comes before any event that stops attempts, so that one which has ended keeps its outcome.
    fn collect_exits(&mut self) {
        while let Ok(exit) = self.exits.try_recv() {
            self.note_exit(exit);
        }
    }

    fn note_tickets(&mut self, tickets: Vec<(u64, Ticket)>) {
        if tickets.is_empty() {
            self.consumer = None;
            self.tell(Event::ConsumerLost);
        }
        for (tag, ticket) in tickets {
            self.tell(Event::Ticket { tag, ticket });
        }
    }

    fn follow_renewal(&mut self) {
        self.collect_exits();
        let renewal = self.renewals.borrow_and_update();
        let for_queue = renewal.orders.for_queue(&self.queue.name);
        let orders = Orders {
            lease_id: renewal.lease_id,
            is_paused: for_queue.is_paused,
            has_ready_sets: for_queue.has_ready_sets,
            cancelled_attempts: self.attempts.to_stop_now(&renewal.orders.cancelled_attempts),
        };
        drop(renewal);
        self.attempts.concurrency.obey(for_queue.concurrency);
        if orders.is_paused {
            self.source.mark_paused();
        }
        self.tell(Event::Orders(orders));
    }
}

/// Waits for tickets, and gives none if the consumer has failed. It is safe to cancel.
async fn receive(consumer: &mut Option<Consumer>) -> Vec<(u64, Ticket)> {
    let Some(consumer) = consumer else { return pending().await };
    let mut tickets = Vec::new();
    consumer.tickets.recv_many(&mut tickets, usize::MAX).await;
    tickets
}
