//! The models at a small bound, with and without their safeguards.

mod conformance;

use std::{collections::HashMap, hash::Hash};

use postrider_model::{
    check,
    database::Safeguard,
    delivery::{self, Delivery},
    waiting::{self, Waiting},
};
use stateright::{Checker, Model};

const SMALL: Delivery = Delivery { workers: 2, faults: 3, max_attempts: 2, without: None };

/// Calls `visit` with each step that can be taken anywhere. Returns whether a run can go round for
/// ever, which stateright does not look for.
fn walk<M: Model<State: Clone + Eq + Hash, Action: Copy>>(
    model: &M,
    visit: &mut impl FnMut(&M::State, M::Action),
) -> bool {
    fn from<M: Model<State: Clone + Eq + Hash, Action: Copy>>(
        model: &M,
        state: M::State,
        is_on_path: &mut HashMap<M::State, bool>,
        visit: &mut impl FnMut(&M::State, M::Action),
    ) -> bool {
        if let Some(&closes_cycle) = is_on_path.get(&state) {
            return closes_cycle;
        }
        is_on_path.insert(state.clone(), true);
        let (mut steps, mut has_cycle) = (Vec::new(), false);
        model.actions(&state, &mut steps);
        for step in steps {
            visit(&state, step);
            has_cycle |= model
                .next_state(&state, step)
                .is_some_and(|next| from(model, next, is_on_path, visit));
        }
        is_on_path.insert(state, false);
        has_cycle
    }
    model.init_states().into_iter().any(|state| from(model, state, &mut HashMap::new(), visit))
}

#[test]
fn an_effect_commits_at_most_once_and_every_task_ends() {
    check(SMALL).assert_properties();
    assert!(!walk(&SMALL, &mut |_, _| ()));
}

#[test]
fn each_safeguard_of_a_delivery_is_needed() {
    for (safeguard, broken) in [
        (Safeguard::Fence, delivery::AT_MOST_ONCE),
        (Safeguard::DispatchNumber, delivery::TICKET_USED_ONCE),
        (Safeguard::Reconciler, delivery::ENDS),
        (Safeguard::Rescuer, delivery::ENDS),
    ] {
        let counterexample =
            check(Delivery { without: Some(safeguard), ..SMALL }).assert_any_discovery(broken);
        println!("without the {safeguard:?}: {:?}", counterexample.into_actions());
    }
}

#[test]
fn a_wait_loses_no_wake_up_as_long_as_senders_ask_a_relay() {
    let model = Waiting { asks_relay: true };
    check(model).assert_properties();
    assert!(!walk(&model, &mut |_, _| ()));
    check(Waiting { asks_relay: false }).assert_any_discovery(waiting::NO_LOST_WAKE_UP);
}
