use super::*;

#[test]
fn every_task_finishes_and_every_ticket_is_acked_once() {
    for seed in 0..200 {
        println!("seed {seed}");
        let mut world = World::new(seed);
        world.run_disturbed();
        world.orders.is_paused = false;
        world.tell(Event::Orders(world.orders.clone()));
        world.run_until(|world| {
            world.is_done()
                && world.queue.is_empty()
                && world.consumer.as_ref().is_none_or(|consumer| consumer.unacked.is_empty())
        });
    }
}

#[test]
fn a_shutdown_ends_with_every_attempt_reported_and_every_other_ticket_returned() {
    for seed in 0..200 {
        println!("seed {seed}");
        let mut world = World::new(seed);
        world.run_disturbed();
        world.tell(if seed % 2 == 0 { Event::Drain } else { Event::Halt });
        world.run_until(|world| world.machine.is_finished());
        assert!(world.consumer.is_none());
        for (task, state) in &world.tasks {
            match *state {
                State::Pending(dispatch) => {
                    let entry = Entry(*task, dispatch);
                    assert_eq!(world.queue.iter().flatten().filter(|e| **e == entry).count(), 1);
                }
                state => assert_eq!(state, State::Finished),
            }
        }
    }
}

/// A world of fast tasks, with the default prefetch.
fn fast_world(seed: u64, slots: usize) -> World {
    let mut world = World::new(seed);
    world.tell(Event::Resized { slots, prefetch: 2 * slots as u16 });
    (world.slots, world.has_batches) = (slots, false);
    world.run_time = |_| 1;
    world
}

#[test]
fn when_fast_tasks_turn_slow_a_full_worker_lets_go_of_all_others() {
    for seed in 0..30 {
        println!("seed {seed}");
        let mut world = fast_world(seed, 4);
        world.run_until(|world| world.ahead() > 4);
        world.run_time = |_| 1_000_000;
        world.run_until(|world| {
            world.handlers.values().filter(|at| **at > world.now + TIMEOUT).count() == 4
        });
        let full_since = world.now;
        world.run_until(|world| world.ahead() == 0 && world.machine.waiting_tickets() == 0);
        assert!(world.now - full_since <= Duration::from_millis(1100));
    }
}

#[test]
fn large_payloads_are_claimed_ahead_a_few_at_a_time() {
    for seed in 0..30 {
        let mut world = fast_world(seed, 4);
        world.payload_bytes = 1 << 20;
        world.run_until(|world| {
            assert!(world.ahead() <= 4 + 16, "seed {seed}");
            world.is_done()
        });
    }
}

#[test]
fn stale_tickets_are_swept_many_at_a_time() {
    for seed in 0..10 {
        let mut world = fast_world(seed, 4);
        world.tasks.retain(|task, _| task.as_u128() == 1);
        let stale = vec![vec![Entry(Uuid::nil(), 1); 100]; 200];
        world.queue = stale.into_iter().chain([vec![Entry(Uuid::from_u128(1), 1)]]).collect();
        world.run_until(World::is_done);
        assert!(world.syncs < 250, "seed {seed}: {} syncs for 20,000 entries", world.syncs);
    }
}
