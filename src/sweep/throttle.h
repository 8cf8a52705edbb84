/*
 * throttle.h
 *	  The cost-based delay.
 */
#ifndef BGV_THROTTLE_H
#define BGV_THROTTLE_H

#include "storage/spin.h"

typedef struct BgvBudget
{
	slock_t mutex;
	bool lifted; /* nothing sleeps */
	bool may_back_off;
	int backoff; /* the delay is multiplied by this */
	int64 balance;
	double sleep_started_ms; /* 0 if no sleep is under way */
	double recent_latency_ms;
	double usual_latency_ms;
} BgvBudget;

/* The budget that the readers of a pass share. */
extern BgvBudget *bgv_pass_budget;

extern void bgv_throttle_init(void);
extern void bgv_budget_init(BgvBudget *budget, bool lifted);
extern int bgv_budget_allowance(BgvBudget *budget);
extern void bgv_budget_charge(BgvBudget *budget, int cost);
extern void bgv_budget_sleep(BgvBudget *budget);
extern void bgv_budget_pay(BgvBudget *budget, int64 cost);
extern void bgv_budget_note_latency(BgvBudget *budget, double milliseconds);

#endif
