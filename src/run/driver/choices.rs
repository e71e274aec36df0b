//! The main loop's part in choosing runs: it extends the plan, and in a cluster's job first hears the others.

use super::Driver;
use crate::run::choosing::{self, Asker};
use crate::run::message::{News, Task};
use crate::run::scheduler::{Event, NodeResults};
use crate::store::{Record, Role};

impl Driver<'_> {
    pub(super) fn choose(&mut self, lane: usize) {
        if self.role == Role::Whole {
            let has_chosen = self.extend_plan(lane);
            return self.push(Event::Chosen { lane, has_chosen });
        }
        self.ask_for_news(lane, None);
    }

    /// The worker reads this job's journal too, so that must be whole first.
    fn ask_for_news(&mut self, lane: usize, after_ended: Option<usize>) {
        self.lanes[lane].control.rearm();
        let (tasks, role) = (self.lanes[lane].tasks.clone(), self.role);
        // A worker outlives every panic, and ends only when the last sender is dropped.
        self.writer.after_saving(move |_| drop(tasks.send(Task::ReadNews { role, after_ended })));
    }

    pub(super) fn choose_after_news(&mut self, lane: usize, news: Option<Box<News>>) {
        let Some(news) = news.filter(|_| self.scheduler.stop().is_none()) else {
            return self.push(Event::Chosen { lane, has_chosen: false });
        };
        let News { history, turn } = *news;
        self.run.history = history;
        self.adopt_plan();
        let has_chosen = if let Role::Lane(own) = self.role { self.extend_plan(own) } else { false };
        self.writer.after_saving(move |_| drop(turn));
        // A search that waits for another job's result may well have more for this one then.
        if !has_chosen && self.search.is_some() && self.run.history.has_running_node() {
            return self.ask_for_news(lane, Some(self.run.history.ended_nodes()));
        }
        self.push(Event::Chosen { lane, has_chosen });
    }

    /// Returns whether runs were added, for any lane.
    fn extend_plan(&mut self, lane: usize) -> bool {
        let asker = Asker { role: self.role, lane, devices: &self.devices };
        let Some(record) = choosing::choose(self.run, self.search.as_ref(), &asker) else { return false };
        let has_chosen = matches!(record, Record::Chosen { .. });
        self.record(record);
        // Before the plan grows, the search still has its answer to the same trials at hand.
        self.narrator.leader_is(self.search.as_ref().and_then(|search| choosing::leader(self.run, search)));
        if has_chosen {
            self.adopt_plan();
        }
        has_chosen
    }

    fn adopt_plan(&mut self) {
        self.run.replan_runs();
        self.scheduler.adopt(NodeResults::of(self.run));
    }
}
