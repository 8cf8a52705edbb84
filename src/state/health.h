/*
 * health.h
 *	  The node's state, summed up.
 */
#ifndef BGV_HEALTH_H
#define BGV_HEALTH_H

#include "state/notices.h"
#include "state/passes.h"
#include "state/progress.h"
#include "state/store.h"
#include "state/workers.h"

typedef enum BgvHealth
{
	BGV_HEALTH_OK,
	BGV_HEALTH_UNKNOWN,
	BGV_HEALTH_WARNING,
	BGV_HEALTH_CORRUPT,
	BGV_HEALTHS
} BgvHealth;

/* Trouble with verification itself, which no finding stands for. */
typedef enum BgvTrouble
{
	BGV_TROUBLE_NONE,
	BGV_TROUBLE_STOPPED,
	BGV_TROUBLE_OVERDUE,
	BGV_TROUBLE_INCOMPLETE,
	BGV_TROUBLE_HUNG,
	BGV_TROUBLES
} BgvTrouble;

typedef struct BgvStatus
{
	BgvSteadyTime now;
	BgvFindingCounts findings;
	BgvPassSummary passes;
	BgvProgress progress;
	BgvWorkers workers;
	BgvNotices notices;
	char hung_path[BGV_PATH_SIZE]; /* empty unless a filesystem hangs */
} BgvStatus;

extern const char *const bgv_health_names[BGV_HEALTHS];

extern const char *bgv_role_name(void);

extern void bgv_status_read(BgvStatus *status);
extern bool bgv_is_overdue(const BgvPassSummary *passes);
extern bool bgv_status_is_stopped(const BgvStatus *status);
extern BgvSteadyTime bgv_status_next_pass(const BgvStatus *status);
extern BgvTrouble bgv_status_trouble(const BgvStatus *status,
									 const char **reason);
extern BgvHealth bgv_status_health(const BgvStatus *status,
								   const char **reason);

#endif
