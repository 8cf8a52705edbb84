/*
 * outbox.h
 *	  Alerts that have not reached every endpoint yet.
 */
#ifndef BGV_OUTBOX_H
#define BGV_OUTBOX_H

#include "state/health.h"

#define BGV_MAX_ENDPOINTS 16
#define BGV_MAX_EVENTS 1024

/* How many findings a summary shows. */
#define BGV_EVENT_FINDINGS 20

/* Both enums are stored in the state file. */
typedef enum BgvFormat
{
	BGV_FORMAT_JSON,
	BGV_FORMAT_SLACK,
	BGV_FORMAT_PAGERDUTY,
	BGV_FORMAT_ALERTMANAGER,
	BGV_FORMATS
} BgvFormat;

typedef enum BgvEventType
{
	BGV_EVENT_OPENED,
	BGV_EVENT_CLOSED,
	BGV_EVENT_HEALTH,
	BGV_EVENT_TEST,
	BGV_EVENT_PASS,
	BGV_EVENT_TYPES
} BgvEventType;

typedef struct BgvEvent
{
	int64 serial;
	BgvEventType type;
	BgvSeverity severity;
	uint32 pending; /* a bit for each endpoint that lacks it */
	TimestampTz at;
	TimestampTz since; /* when its alert began */
	int64 subject;	   /* an alert's id or a pass's */
	bool reminder;
	bool refresh;  /* only keeps the alert firing; never saved */
	bool resolves; /* its alert is over */
	BgvHealth health;
	char reason[BGV_SENTENCE_SIZE];
	int total; /* findings that it is about */
	int shown;
	int64 finding_ids[BGV_EVENT_FINDINGS];
} BgvEvent;

/* An endpoint as others may see it: never its URL or secrets. */
typedef struct BgvEndpointState
{
	char name[NAMEDATALEN]; /* empty for an unused slot */
	BgvFormat format;
	BgvSeverity min_severity;
	bool wants_passes;
	bool needs_catch_up; /* it is new, or lost events to the bound */
	TimestampTz last_success;
	char last_error[BGV_SENTENCE_SIZE];

	int pending;
	int64 tested; /* the last request for a test that it has answered */
	char test_error[BGV_SENTENCE_SIZE];
} BgvEndpointState;

/* As the state file keeps it. */
typedef struct BgvOutbox
{

	BgvEndpointState endpoints[BGV_MAX_ENDPOINTS];
	BgvTrouble trouble; /* as last announced */
	TimestampTz trouble_since;
	int64 last_serial;
	int count;
	BgvEvent events[BGV_MAX_EVENTS];
} BgvOutbox;

/* Counts of the calls of test_alert(). */
typedef struct BgvTests
{
	int64 requested;
	int64 started;
} BgvTests;

extern const BgvSharedArea bgv_outbox_area;
extern const char *const bgv_format_names[BGV_FORMATS];

extern BgvEndpointState bgv_outbox_endpoint(int endpoint);
extern int bgv_outbox_count(void);
extern BgvTests bgv_outbox_tests(void);
extern int64 bgv_outbox_request_test(void);

/* For the postmaster. */
extern void bgv_outbox_restore(const BgvOutbox *saved);

/* For the reporter. */
extern void bgv_outbox_copy(BgvOutbox *copy);
extern void bgv_outbox_set_endpoint(int endpoint,
									const BgvEndpointState *state);
extern void bgv_outbox_start_tests(int64 requested);
extern int64 bgv_outbox_last_serial(void);
extern BgvTrouble bgv_outbox_trouble(TimestampTz *since);
extern void bgv_outbox_set_trouble(BgvTrouble trouble, TimestampTz since);

extern void bgv_outbox_add(BgvEvent *event, uint32 endpoints);
extern const BgvEvent *bgv_outbox_next(int endpoint);
extern void bgv_outbox_strike(int endpoint, int64 serial);
extern void bgv_outbox_strike_all(int endpoint);
extern void bgv_outbox_recount(void);

static inline uint32
bgv_endpoint_bit(int endpoint)
{
	return (uint32) 1 << endpoint;
}

#endif
