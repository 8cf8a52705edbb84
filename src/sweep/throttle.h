/*
 * throttle.h
 *	  The cost-based delay.
 */
#ifndef BGV_THROTTLE_H
#define BGV_THROTTLE_H

#include "storage/spin.h"

#include "shmem.h"

/* Work beside the passes, which is paid from the same bgverify.cost_limit. */
typedef enum BgvSideWork
{
	BGV_SIDE_DEEP,
	BGV_SIDE_WAL, /* cannot sleep, so it keeps its account in a BgvShare */
	BGV_SIDE_WORKS
} BgvSideWork;

typedef struct BgvBudget
{
	slock_t mutex;
	bool lifted; /* nothing sleeps */
	bool may_back_off;
	int backoff; /* the delay is multiplied by this */
	int64 balance;
	double sleep_started_ms; /* 0 if no sleep is under way */
	double due_until_ms;	 /* its work counts as due until then */
	double recent_latency_ms;
	double usual_latency_ms;
} BgvBudget;

/* The account of work that cannot sleep, as it runs between other work. */
typedef struct BgvShare
{
	double debt;
	double updated_ms;
} BgvShare;

extern const BgvSharedArea bgv_throttle_area;

extern void bgv_throttle_publish_settings(void);
extern BgvBudget *bgv_pass_budget(void);
extern BgvBudget *bgv_side_budget(BgvSideWork work);
extern void bgv_budget_set_pace(BgvBudget *budget, bool lifted,
								bool may_back_off);
extern void bgv_budget_init(BgvBudget *budget, bool lifted);
extern int bgv_budget_allowance(BgvBudget *budget);
extern void bgv_budget_charge(BgvBudget *budget, int cost);
extern void bgv_budget_sleep(BgvBudget *budget);
extern void bgv_budget_pay(BgvBudget *budget, int64 cost);
extern void bgv_budget_note_latency(BgvBudget *budget, double milliseconds);

extern int bgv_share_allowance(BgvShare *share, bool halved);
extern void bgv_share_charge(BgvShare *share, int cost, bool halved);
extern double bgv_share_delay(BgvShare *share, bool halved);

#endif
