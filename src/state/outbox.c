/*
 * outbox.c
 *	  The bounded queue of undelivered events.  Runs in the reporter.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "state/outbox.h"

BgvOutbox *bgv_outbox;

const char *const bgv_format_names[] = {"json", "slack", "pagerduty",
										"alertmanager"};

void
bgv_outbox_init(void)
{
	bgv_outbox = bgv_shared_allocate("bgverify outbox", sizeof(BgvOutbox),
									 offsetof(BgvOutbox, events));
}

static bool
wants(const BgvEndpointState *endpoint, const BgvEvent *event)
{
	bool keeps_alerts = endpoint->format == BGV_FORMAT_PAGERDUTY ||
						endpoint->format == BGV_FORMAT_ALERTMANAGER;

	if (endpoint->name[0] == '\0')
		return false;
	if (event->type == BGV_EVENT_PASS)
		return endpoint->wants_passes;

	/* To these, a storm is one alert, which stands while any part does. */
	if (event->type == BGV_EVENT_CLOSED && keeps_alerts && !event->resolves)
		return false;
	return event->type == BGV_EVENT_TEST ||
		   event->severity >= endpoint->min_severity;
}

/* The endpoints that want this event. */
uint32
bgv_outbox_audience(const BgvEvent *event)
{
	uint32 audience = 0;

	for (int i = 0; i < BGV_MAX_ENDPOINTS; i++)
	{
		if (wants(&bgv_outbox->endpoints[i], event))
			audience |= bgv_endpoint_bit(i);
	}
	return audience;
}

/* Drops the events that nobody waits for, and publishes the counts. */
void
bgv_outbox_recount(void)
{
	int pending[BGV_MAX_ENDPOINTS] = {0};
	int kept = 0;

	for (int i = 0; i < bgv_outbox->count; i++)
	{
		const BgvEvent *event = &bgv_outbox->events[i];

		for (int e = 0;
			 e < BGV_MAX_ENDPOINTS && event->pending >= bgv_endpoint_bit(e);
			 e++)
			pending[e] += (event->pending & bgv_endpoint_bit(e)) != 0;
		if (event->pending != 0 && kept++ != i)
			bgv_outbox->events[kept - 1] = *event;
	}
	bgv_outbox->count = kept;
	LWLockAcquire(bgv_shared->lock, LW_EXCLUSIVE);
	for (int e = 0; e < BGV_MAX_ENDPOINTS; e++)
		bgv_outbox->endpoints[e].pending = pending[e];
	bgv_shared->live.alerts_pending = kept;
	LWLockRelease(bgv_shared->lock);
}

/* Those that miss an event are told of all that is open once they are back. */
static void
drop_oldest(void)
{
	BgvEvent *oldest = &bgv_outbox->events[0];

	for (int e = 0; e < BGV_MAX_ENDPOINTS; e++)
	{
		BgvEndpointState *endpoint = &bgv_outbox->endpoints[e];

		if (!(oldest->pending & bgv_endpoint_bit(e)) ||
			endpoint->needs_catch_up || oldest->refresh)
			continue;
		BGV_LOCKED(endpoint->needs_catch_up = true);
		ereport(
			WARNING,
			errmsg(
				"bgverify has too many undelivered alerts for endpoint \"%s\"",
				endpoint->name),
			errdetail(
				"The oldest are dropped. The endpoint will be told of all open findings when it answers again."));
	}
	oldest->pending = 0;
	bgv_outbox_recount();
}

/* Queues an event for those of these endpoints that want it. */
void
bgv_outbox_add(BgvEvent *event, uint32 endpoints)
{
	event->pending = endpoints & bgv_outbox_audience(event);
	if (event->pending == 0)
		return;

	/* A dead man's switch needs only the latest pass. */
	for (int i = 0; i < bgv_outbox->count && event->type == BGV_EVENT_PASS; i++)
	{
		if (bgv_outbox->events[i].type == BGV_EVENT_PASS)
			bgv_outbox->events[i].pending = 0;
	}
	if (bgv_outbox->count == BGV_MAX_EVENTS)
		drop_oldest();

	/* From the clock, so that no id returns after a crash or a restore. */
	event->at = GetCurrentTimestamp();
	event->serial = bgv_outbox->last_serial =
		Max(bgv_outbox->last_serial + 1, event->at);
	bgv_outbox->events[bgv_outbox->count++] = *event;
	bgv_outbox_recount();
	if (!event->refresh)
		bgv_state_changed();
}

const BgvEvent *
bgv_outbox_next(int endpoint)
{
	for (int i = 0; i < bgv_outbox->count; i++)
	{
		if (bgv_outbox->events[i].pending & bgv_endpoint_bit(endpoint))
			return &bgv_outbox->events[i];
	}
	return NULL;
}

static void
strike(int endpoint, int64 first_serial, int64 last_serial)
{
	for (BgvEvent *event = bgv_outbox->events;
		 event < bgv_outbox->events + bgv_outbox->count; event++)
	{
		if (event->serial < first_serial || event->serial > last_serial)
			continue;
		event->pending &= ~bgv_endpoint_bit(endpoint);
		if (!event->refresh)
			bgv_state_changed();
	}
	bgv_outbox_recount();
}

/* This endpoint is done with this event. */
void
bgv_outbox_strike(int endpoint, int64 serial)
{
	strike(endpoint, serial, serial);
}

void
bgv_outbox_strike_all(int endpoint)
{
	strike(endpoint, 0, PG_INT64_MAX);
}
