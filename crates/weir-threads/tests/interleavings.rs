//! Every order of the threads' steps, under loom, which also fails on a deadlock. Its clock stands
//! still and its waits never time out, so a lost notification is one.

use std::sync::Arc;
use std::time::Duration;

use loom::thread::spawn;
use weir_threads::{Effect, Pool, Task, Worker};

const NOW: Duration = Duration::from_secs(1);
const FAR_OFF: Duration = Duration::from_secs(1000);

/// Like a plugin: a wake gives its waiter the permit, and the waiter's thread collects that later.
#[derive(Default)]
struct Plugin {
    effects: Vec<Effect>,
    ticks: u32,
    wakes: u32,
    is_waiting: bool,
    has_permit: bool,
    /// Where it sends a wake on, if it has no waiter.
    next: Option<u32>,
}

impl Task for Plugin {
    fn now() -> Duration {
        NOW
    }

    fn handle_tick(&mut self) {
        self.ticks += 1;
    }

    fn handle_wake(&mut self, line: u64) {
        self.wakes += 1;
        match (std::mem::take(&mut self.is_waiting), self.next) {
            (true, _) => self.has_permit = true,
            (false, Some(mailbox)) => self.effects.push(Effect::Wake { mailbox, line }),
            (false, None) => {}
        }
    }

    fn effects(&mut self) -> &mut Vec<Effect> {
        &mut self.effects
    }
}

type Shared = Arc<Worker<Plugin>>;

fn listening<const N: usize>() -> (Arc<Pool<Plugin>>, [Shared; N]) {
    let pool = Arc::default();
    let workers = std::array::from_fn(|index| {
        let (worker, mailbox) = (Worker::new(&pool, Plugin::default()), index as u32);
        ask(&worker, Effect::Listen { mailbox });
        worker
    });
    (pool, workers)
}

fn ask(worker: &Shared, effect: Effect) {
    worker.run(|plugin| plugin.effects.push(effect));
}

fn wake(mailbox: u32) -> Effect {
    Effect::Wake { mailbox, line: 7 }
}

#[test]
fn workers_that_wake_each_other_at_once_both_hear() {
    loom::model(|| {
        let (_, [first, second]) = listening();
        let other = second.clone();
        let thread = spawn(move || ask(&other, wake(0)));
        ask(&first, wake(1));
        thread.join().unwrap();
        for worker in [first, second] {
            assert_eq!(worker.run(|plugin| plugin.wakes), Some(1));
        }
    });
}

#[test]
fn a_stream_that_ends_while_another_thread_wakes_it_passes_the_permit_on_once() {
    loom::model(|| {
        let (_, [waker, leaving, behind]) = listening();
        leaving.run(|plugin| (plugin.is_waiting, plugin.next) = (true, Some(2)));
        behind.run(|plugin| plugin.is_waiting = true);
        let thread = spawn(move || ask(&waker, wake(1)));
        leaving.run(|plugin| {
            plugin.is_waiting = false;
            if std::mem::take(&mut plugin.has_permit) {
                plugin.effects.push(wake(2));
            }
        });
        thread.join().unwrap();
        assert_eq!(leaving.run(|plugin| plugin.has_permit), Some(false));
        assert_eq!(behind.run(|it| (it.has_permit, it.wakes)), Some((true, 1)));
    });
}

#[test]
fn a_timer_that_is_brought_forward_reaches_the_sleeping_thread() {
    loom::model(|| {
        let (pool, [early, late]) = listening();
        let timer = spawn(move || pool.tick_next());
        let other = late.clone();
        let thread = spawn(move || ask(&other, Effect::Timer(Some(FAR_OFF))));
        ask(&early, Effect::Timer(Some(FAR_OFF)));
        ask(&early, Effect::Timer(Some(NOW)));
        timer.join().unwrap();
        thread.join().unwrap();
        assert_eq!(early.run(|plugin| plugin.ticks), Some(1));
        assert_eq!(late.run(|plugin| plugin.ticks), Some(0));
    });
}

#[test]
fn a_worker_retires_while_its_tick_and_a_wake_are_under_way() {
    loom::model(|| {
        let (pool, [old, new]) = listening();
        ask(&old, Effect::Timer(Some(NOW / 2)));
        ask(&new, Effect::Timer(Some(NOW)));
        let timer = spawn(move || pool.tick_next());
        let waker = spawn(move || (ask(&new, wake(0)), new).1);
        let mut ticks = 0;
        old.retire(|plugin| ticks = plugin.ticks);
        assert_eq!(old.run(|_| ()), None);
        let gone = Arc::downgrade(&old);
        drop(old);
        timer.join().unwrap();
        let new = waker.join().unwrap();
        assert!(ticks + new.run(|plugin| plugin.ticks).unwrap() <= 1);
        assert!(gone.upgrade().is_none());
    });
}

/// Posting to the main thread can drop the last reference to a configuration.
#[test]
fn an_effect_may_retire_the_worker_that_asked_for_it() {
    loom::model(|| {
        let (_, [worker, waker]) = listening();
        let thread = spawn(move || ask(&waker, wake(0)));
        let own = worker.clone();
        let retire = move || own.retire(|_| ());
        ask(&worker, Effect::Unlocked(Box::new(retire)));
        thread.join().unwrap();
        assert_eq!(worker.run(|_| ()), None);
    });
}
