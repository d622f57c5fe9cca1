//! The calls on a queue's schedules.

use anabranch_types::{
    JobId, ListSchedules, Name, Result, ScheduleInfo, ScheduleRef, ScheduleSpec, SetSchedule,
    Timing,
};

use crate::pages::{Listing, list};
use crate::retry::Caller;
use crate::{Client, IntoData, QueueHandle};

impl QueueHandle {
    /// Has a job enqueued at each tick. Setting a schedule again unchanged does nothing, so every
    /// process may do it at its start.
    pub async fn schedule(
        &self,
        name: &str,
        timing: Timing,
        payload: impl IntoData,
    ) -> Result<ScheduleInfo> {
        let spec = ScheduleSpec { timing, payload: payload.into_data()?, ..Default::default() };
        self.schedule_with(name, spec).await
    }

    /// Does the same with options for the jobs, and for the ticks that are missed or that overlap.
    pub async fn schedule_with(&self, name: &str, spec: ScheduleSpec) -> Result<ScheduleInfo> {
        let request = SetSchedule { queue: self.name().clone(), name: Name::new(name)?, spec };
        self.caller().write(|backend, space| backend.set_schedule(space, request.clone())).await
    }

    pub fn schedules(&self) -> Listing<ScheduleInfo> {
        list_schedules(self.caller(), Some(self.name().clone()))
    }

    pub async fn get_schedule(&self, name: &str) -> Result<ScheduleInfo> {
        let request = self.schedule_ref(name)?;
        self.caller().query(|backend, space| backend.get_schedule(space, request.clone())).await
    }

    pub async fn pause_schedule(&self, name: &str) -> Result<ScheduleInfo> {
        let request = self.schedule_ref(name)?;
        self.caller().write(|backend, space| backend.pause_schedule(space, request.clone())).await
    }

    /// The ticks that passed during the pause get no job.
    pub async fn resume_schedule(&self, name: &str) -> Result<ScheduleInfo> {
        let request = self.schedule_ref(name)?;
        self.caller().write(|backend, space| backend.resume_schedule(space, request.clone())).await
    }

    /// Enqueues the schedule's job now. It is not repeated when its reply is lost, since that
    /// could enqueue a second job.
    pub async fn run_schedule(&self, name: &str) -> Result<JobId> {
        let (caller, request) = (self.caller(), self.schedule_ref(name)?);
        let run = caller
            .write_at_most_once(|backend, space| backend.run_schedule(space, request.clone()));
        Ok(run.await?.job)
    }

    /// The jobs that the schedule has enqueued stay.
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
    /// The schedules of every queue.
    pub fn schedules(&self) -> Listing<ScheduleInfo> {
        list_schedules(self.caller(), None)
    }
}

fn list_schedules(caller: &Caller, queue: Option<Name>) -> Listing<ScheduleInfo> {
    list(caller, move |backend, space, page| {
        backend.list_schedules(space, ListSchedules { queue: queue.clone(), page })
    })
}
