/*
 * announce.c
 *	  Turns changes of findings and health into events.  Runs in the reporter.
 *
 * An alert is what a person is paged for.  The first few findings of a burst
 * get one each.  The rest are a storm: one alert for each severity, reported in
 * summaries that come ever more rarely, and over when all its findings are.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "report/announce.h"
#include "state/outbox.h"
#include "text.h"
#include "wait.h"

#define ALL_ENDPOINTS (bgv_endpoint_bit(BGV_MAX_ENDPOINTS) - 1)

/* Findings that come within this time are weighed together. */
#define GATHER_MS 200

#define SEPARATE_ALERTS 5
#define BURST_ENDS_MS 60000
#define FIRST_HOLD_MS 2000
#define LONGEST_HOLD_MS 300000
#define CLOSING_HOLD_MS 5000
#define REVIEW_MS 5000

/* The findings of one severity that have come without a long gap. */
typedef struct AlertBurst
{
	int findings;
	double last_ms;
	int64 storm_id; /* 0 unless it has become a storm */
	double hold_ms;
	double held_until_ms;
} AlertBurst;

static AlertBurst bursts[BGV_SEVERITIES];

/* What the events need to know of a finding. */
typedef struct Entry
{
	int64 alert_id;
	int64 id;
	BgvSeverity severity;
	bool open;
	bool close_announced;
	bool acknowledged;
	TimestampTz first_seen;
	BgvSteadyTime announced_at;
} Entry;

typedef struct Entries
{
	int count;
	Entry *items;
} Entries;

static int
compare_entries(const void *a, const void *b)
{
	const Entry *left = a;
	const Entry *right = b;

	if (left->alert_id != right->alert_id)
		return left->alert_id < right->alert_id ? -1 : 1;
	if (left->alert_id == 0 && left->severity != right->severity)
		return left->severity > right->severity ? -1 : 1;
	return (left->id > right->id) - (left->id < right->id);
}

/* All findings: the unannounced by severity, then the others by alert. */
static Entries
read_entries(void)
{
	Entries entries = {0, palloc(BGV_FINDING_SLOTS * sizeof(Entry))};
	BgvFinding finding;
	int cursor = 0;

	while (bgv_store_next(&cursor, NULL, NULL, &finding))
		entries.items[entries.count++] =
			(Entry){finding.alert_id,		 finding.id,
					finding.severity,		 bgv_finding_is_open(&finding),
					finding.close_announced, finding.acknowledged_at != 0,
					finding.first_seen,		 finding.announced_at};
	qsort(entries.items, entries.count, sizeof(Entry), compare_entries);
	return entries;
}

/* Takes the next alert's findings off the front. */
static bool
next_group(Entries *rest, Entries *group)
{
	*group = (Entries){0, rest->items};
	while (group->count < rest->count &&
		   rest->items[group->count].alert_id == rest->items[0].alert_id &&
		   rest->items[group->count].severity == rest->items[0].severity)
		group->count++;
	rest->items += group->count;
	rest->count -= group->count;
	return group->count > 0;
}

static BgvEvent
event_for(BgvEventType type, const Entry *first)
{
	return (BgvEvent){.type = type,
					  .severity = first->severity,
					  .subject = first->alert_id,
					  .since = first->first_seen};
}

static void
include(BgvEvent *event, const Entry *entry)
{
	event->total++;
	if (event->shown < BGV_EVENT_FINDINGS)
		event->finding_ids[event->shown++] = entry->id;
}

static void
write_back(const Entry *entry)
{
	BgvFinding *finding = bgv_store_begin_edit(entry->id);

	if (finding != NULL)
	{
		finding->alert_id = entry->alert_id;
		finding->announced_at = entry->announced_at;
		finding->close_announced = entry->close_announced;
	}
	bgv_store_end_edit(finding, false);
}

static void
open_alert(Entry *entries, int count, int64 alert_id)
{
	BgvEvent event = event_for(BGV_EVENT_OPENED, entries);

	event.subject = alert_id;
	for (Entry *entry = entries; entry < entries + count; entry++)
	{
		entry->alert_id = alert_id;
		entry->announced_at = bgv_steady_now();
		include(&event, entry);
		write_back(entry);
	}
	bgv_outbox_add(&event, ALL_ENDPOINTS);
}

/* Returns when to look again: soon, as a new finding may have closed too. */
static double
announce_new(Entries *group, double now)
{
	AlertBurst *burst = &bursts[group->items[0].severity];

	if (now - Max(burst->last_ms, burst->held_until_ms) > BURST_ENDS_MS)
		*burst = (AlertBurst){0};
	if (now < burst->held_until_ms)
		return burst->held_until_ms;
	burst->findings += group->count;
	burst->last_ms = now;
	if (burst->findings <= SEPARATE_ALERTS)
	{
		for (int i = 0; i < group->count; i++)
			open_alert(&group->items[i], 1, group->items[i].id);
		return now;
	}
	if (burst->storm_id == 0)
		burst->storm_id = group->items[0].id;
	open_alert(group->items, group->count, burst->storm_id);
	burst->hold_ms =
		Min(Max(burst->hold_ms * 4, FIRST_HOLD_MS), LONGEST_HOLD_MS);
	burst->held_until_ms = now + burst->hold_ms;
	return now;
}

static double
announce_closed(Entries *alert, double now)
{
	static double held_until_ms;
	BgvEvent event = event_for(BGV_EVENT_CLOSED, alert->items);
	AlertBurst *burst = &bursts[event.severity];

	event.resolves = true;
	for (const Entry *entry = alert->items; entry < alert->items + alert->count;
		 entry++)
	{
		event.resolves &= !entry->open;
		if (!entry->open && !entry->close_announced)
			include(&event, entry);
	}
	if (event.total == 0)
		return now + REVIEW_MS;
	if (!event.resolves && now < held_until_ms)
		return held_until_ms;
	if (!event.resolves)
		held_until_ms = now + CLOSING_HOLD_MS;
	else if (burst->storm_id == event.subject)
		*burst = (AlertBurst){0};
	for (Entry *entry = alert->items; entry < alert->items + alert->count;
		 entry++)
	{
		if (entry->open || entry->close_announced)
			continue;
		entry->close_announced = true;
		write_back(entry);
	}
	bgv_outbox_add(&event, ALL_ENDPOINTS);
	return now + REVIEW_MS;
}

static void
remind(Entries *alert)
{
	BgvEvent event = event_for(BGV_EVENT_OPENED, alert->items);
	BgvSteadyTime now = bgv_steady_now();
	BgvSteadyTime last_told = 0;
	Entry *marker = NULL;

	for (Entry *entry = alert->items; entry < alert->items + alert->count;
		 entry++)
	{
		if (entry->announced_at <= now)
			last_told = Max(last_told, entry->announced_at);
		if (!entry->open || entry->acknowledged)
			continue;
		include(&event, entry);
		marker = entry;
	}
	if (marker == NULL || event.severity != BGV_ERROR ||
		bgv_settings.remind_after == 0 ||
		!bgv_seconds_have_passed(last_told, bgv_settings.remind_after))
		return;
	marker->announced_at = now;
	write_back(marker);
	event.reminder = true;
	bgv_outbox_add(&event, ALL_ENDPOINTS);
}

/* Frees the slots of closed findings that nothing needs any more. */
static bool
is_finished(const BgvFinding *finding, const void *closed_before)
{
	return finding->close_announced && finding->in_history &&
		   finding->closed_at < *(const TimestampTz *) closed_before;
}

static void
forget_finished(void)
{
	TimestampTz closed_before =
		bgv_seconds_after(GetCurrentTimestamp(), -SECS_PER_MINUTE);
	BgvFinding finding;
	int cursor = 0;

	while (bgv_outbox_count() == 0 &&
		   bgv_store_next(&cursor, is_finished, &closed_before, &finding))
		bgv_store_forget(finding.id);
}

static double
review_findings(double now)
{
	Entries rest = read_entries();
	double next = now + REVIEW_MS;
	Entries group;

	while (next_group(&rest, &group))
	{
		double due;

		if (group.items[0].alert_id == 0)
			due = announce_new(&group, now);
		else
		{
			due = announce_closed(&group, now);
			remind(&group);
		}
		next = Min(next, due);
	}
	forget_finished();
	return next;
}

/* Also gives the trouble that was last announced. */
static BgvEvent
health_event(const BgvStatus *status, BgvTrouble *announced)
{
	BgvEvent event = {.type = BGV_EVENT_HEALTH, .severity = BGV_WARNING};
	const char *reason;

	*announced = bgv_outbox_trouble(&event.since);
	event.health = bgv_status_health(status, &reason);
	event.subject = bgv_status_trouble(status, &reason);
	event.resolves = event.subject == BGV_TROUBLE_NONE;
	BGV_COPY_TEXT(event.reason, reason);
	return event;
}

/* Damage has its own events, so that nobody is paged twice for it. */
static void
review_health(const BgvStatus *status)
{
	BgvTrouble announced;
	BgvEvent event = health_event(status, &announced);

	if (event.subject != announced)
	{
		if (announced == BGV_TROUBLE_NONE)
			event.since = GetCurrentTimestamp();
		bgv_outbox_set_trouble(event.subject, event.since);
		ereport(event.resolves ? LOG : WARNING,
				errmsg("bgverify health has changed"),
				errdetail("%s", event.reason));
		bgv_outbox_add(&event, ALL_ENDPOINTS);
	}
}

/* The rest of a storm is known now, so its summary need not wait for more. */
static void
announce_pass(int64 id, double now)
{
	bgv_outbox_add(&(BgvEvent){.type = BGV_EVENT_PASS, .subject = id},
				   ALL_ENDPOINTS);
	for (AlertBurst *burst = bursts; burst < bursts + BGV_SEVERITIES; burst++)
	{
		burst->hold_ms = 0;
		burst->held_until_ms =
			Min(burst->held_until_ms, Max(now, burst->last_ms + FIRST_HOLD_MS));
	}
}

/* Queues the events that are due.  Returns the latest time to call again. */
double
bgv_announce(void)
{
	static int64 changes_seen;
	static int64 last_pass = -1;
	static double review_at_ms;
	double now = bgv_clock_ms();
	BgvStatus status;

	bgv_status_read(&status);
	review_health(&status);
	if (last_pass >= 0 && status.passes.last.id != last_pass)
		announce_pass(status.passes.last.id, now);
	if (status.findings.changes != changes_seen ||
		status.passes.last.id != last_pass)
		review_at_ms = Min(review_at_ms, now + GATHER_MS);
	changes_seen = status.findings.changes;
	last_pass = status.passes.last.id;
	if (now >= review_at_ms)
		review_at_ms = review_findings(now);
	return review_at_ms;
}

/*
 * A dead endpoint may have filled the queue, so each of the others can push
 * its share of events in.  More, and they could push each other's out forever.
 * One place is kept for the event on health.
 */
static bool
has_room(int endpoint)
{
	return bgv_outbox_count() < BGV_MAX_EVENTS - 1 ||
		   bgv_outbox_endpoint(endpoint).pending <
			   BGV_MAX_EVENTS / BGV_MAX_ENDPOINTS - 1;
}

/* Tells one endpoint of every alert that stands. */
void
bgv_announce_all_open(int endpoint, bool refresh)
{
	Entries rest = read_entries();
	Entries alert;
	BgvStatus status;
	BgvTrouble announced;
	BgvEvent event;

	while (next_group(&rest, &alert) && has_room(endpoint))
	{
		event = event_for(BGV_EVENT_OPENED, alert.items);
		event.refresh = refresh;
		for (const Entry *entry = alert.items;
			 entry < alert.items + alert.count; entry++)
		{
			if (entry->open && entry->alert_id != 0)
				include(&event, entry);
		}
		if (event.total > 0)
			bgv_outbox_add(&event, bgv_endpoint_bit(endpoint));
	}
	bgv_status_read(&status);
	event = health_event(&status, &announced);
	event.refresh = refresh;
	if (!event.resolves && announced != BGV_TROUBLE_NONE)
		bgv_outbox_add(&event, bgv_endpoint_bit(endpoint));
}
