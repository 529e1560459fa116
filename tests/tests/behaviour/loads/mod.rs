//! Who runs the body after a miss, and who waits.

mod leases;
mod max_loads;
mod slow_bodies;
mod storing_by_set;
