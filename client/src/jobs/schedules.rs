//! The calls on a queue's schedules.

use anabranch_types::{
    JobId, ListSchedules, Name, Result, ScheduleInfo, ScheduleRef, ScheduleSpec, SetSchedule,
    Timing,
};

use crate::pages::{Listing, list};
use crate::retry::Caller;
use crate::{Client, IntoData, QueueHandle};

impl QueueHandle {
    /// Creates or replaces the schedule `name`, which enqueues a job with this payload at each tick
    /// of `timing`. Setting a schedule again unchanged does nothing, so every process may do it at
    /// its start.
    pub async fn schedule(
        &self,
        name: &str,
        timing: Timing,
        payload: impl IntoData,
    ) -> Result<ScheduleInfo> {
        let spec = ScheduleSpec { timing, payload: payload.into_data()?, ..Default::default() };
        self.schedule_with(name, spec).await
    }

    /// Sets a [schedule](Self::schedule) that has options for its jobs, or says what to do about
    /// ticks that are missed or that come while the last job is unfinished.
    pub async fn schedule_with(&self, name: &str, spec: ScheduleSpec) -> Result<ScheduleInfo> {
        let request = SetSchedule { queue: self.name().clone(), name: Name::new(name)?, spec };
        self.caller().write(|backend, space| backend.set_schedule(space, request.clone())).await
    }

    /// Lists this queue's schedules, in the order of their names.
    pub fn schedules(&self) -> Listing<ScheduleInfo> {
        list_schedules(self.caller(), Some(self.name().clone()))
    }

    /// Fetches a schedule, with its next tick and its last job.
    pub async fn get_schedule(&self, name: &str) -> Result<ScheduleInfo> {
        let request = self.schedule_ref(name)?;
        self.caller().query(|backend, space| backend.get_schedule(space, request.clone())).await
    }

    /// Stops a schedule from enqueueing jobs until it is resumed.
    pub async fn pause_schedule(&self, name: &str) -> Result<ScheduleInfo> {
        let request = self.schedule_ref(name)?;
        self.caller().write(|backend, space| backend.pause_schedule(space, request.clone())).await
    }

    /// Lets a paused schedule enqueue jobs again. The ticks that passed during the pause get no
    /// job.
    pub async fn resume_schedule(&self, name: &str) -> Result<ScheduleInfo> {
        let request = self.schedule_ref(name)?;
        self.caller().write(|backend, space| backend.resume_schedule(space, request.clone())).await
    }

    /// Enqueues the schedule's job now, even if the schedule is paused. The client does not repeat
    /// the call if its reply is lost, since that could enqueue a second job.
    pub async fn run_schedule(&self, name: &str) -> Result<JobId> {
        let (caller, request) = (self.caller(), self.schedule_ref(name)?);
        let run = caller
            .write_at_most_once(|backend, space| backend.run_schedule(space, request.clone()));
        Ok(run.await?.job)
    }

    /// Deletes a schedule. The jobs that it has already enqueued stay in the queue.
    pub async fn delete_schedule(&self, name: &str) -> Result<()> {
        let request = self.schedule_ref(name)?;
        self.caller()
            .remove(
                |backend, space| backend.delete_schedule(space, request.clone()),
                |backend, space| backend.get_schedule(space, request.clone()),
            )
            .await
    }

    fn schedule_ref(&self, name: &str) -> Result<ScheduleRef> {
        Ok(ScheduleRef { queue: self.name().clone(), name: Name::new(name)? })
    }
}

impl Client {
    /// Lists the schedules of every queue, by queue and then by name.
    pub fn schedules(&self) -> Listing<ScheduleInfo> {
        list_schedules(self.caller(), None)
    }
}

fn list_schedules(caller: &Caller, queue: Option<Name>) -> Listing<ScheduleInfo> {
    list(caller, move |backend, space, page| {
        backend.list_schedules(space, ListSchedules { queue: queue.clone(), page })
    })
}
