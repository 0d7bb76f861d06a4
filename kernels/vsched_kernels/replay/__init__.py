"""The clock of a replay: jobs arrive, wait, run and finish, and the scheduler decides each start.

Here a job is what starts and ends as one: a gang, or any other pod by itself. Jobs are numbered in queue
order. The clock holds no rule of placement. It chooses which job to try, and hands that to the scheduler as a
batch of its own. Each module imports only those before it:

    state         the records and structs
    room          whether the nodes have the resources that a job needs, which spares most attempts
    avoiding      the nodes on which a backfilled pod would delay the first waiting job
    attempts      one job's batch, and taking it back
    classes       what the jobs of a class need, and whether they could start on the empty cluster
    jobs          starting, finishing and preempting a job
    admitting     a job's way through its quotas
    retries       whether anything has happened since a class failed that could help it
    sleepers      which of the classes that lack room a node could help
    greedy        the order `greedy`
    reservation   when the first waiting job could start
    in_order      the orders `fifo` and `backfill`
    clock         the loop over instants
    entries       the kernels that Python calls
"""
