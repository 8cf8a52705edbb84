/*
 * workers.h
 *	  Are the two permanent workers alive?
 */
#ifndef BGV_WORKERS_H
#define BGV_WORKERS_H

#include "clock.h"
#include "shmem.h"

/* The sweeper shows that it lives at least this often. */
#define BGV_HEARTBEAT_MS 5000

typedef enum BgvWorker
{
	BGV_SWEEPER,
	BGV_REPORTER,
	BGV_WORKERS
} BgvWorker;

typedef struct BgvWorkers
{
	int pids[BGV_WORKERS]; /* 0 while one is not running */
	BgvSteadyTime heartbeat;
	int sweeper_failures; /* errors in a row, with no progress between */
} BgvWorkers;

extern const BgvSharedArea bgv_workers_area;

extern void bgv_workers_expect(void);
extern void bgv_worker_attach(BgvWorker worker);
extern void bgv_worker_wake(BgvWorker worker);
extern int bgv_worker_pid(BgvWorker worker);
extern BgvWorkers bgv_workers_read(void);
extern bool bgv_heartbeat(void);
extern void bgv_sweeper_failed(void);
extern void bgv_sweeper_progressed(void);

#endif
