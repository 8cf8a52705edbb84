/*
 * notices.c
 *	  Keeps the notices in shared memory, so that they start afresh with the
 *	  server.  Used by every process.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "state/notices.h"

static char (*notices)[BGV_SENTENCE_SIZE];
static LWLock *lock;

static void
attach(void *memory, LWLock *area_lock)
{
	notices = memory;
	lock = area_lock;
}

const BgvSharedArea bgv_notices_area = {"bgverify notices", sizeof(BgvNotices),
										.attach = attach};

/* Returns true if the text is news, and so worth a line in the log. */
bool
bgv_notice_set(BgvNotice notice, const char *text)
{
	char fitted[BGV_SENTENCE_SIZE];
	bool changed;

	BGV_COPY_TEXT(fitted, text);

	/* The postmaster may take no lock, but is then the only process. */
	if (IsUnderPostmaster)
		LWLockAcquire(lock, LW_EXCLUSIVE);
	changed = strcmp(notices[notice], fitted) != 0;
	strlcpy(notices[notice], fitted, BGV_SENTENCE_SIZE);
	if (IsUnderPostmaster)
		LWLockRelease(lock);
	return changed;
}

bool
bgv_notice_is_set(BgvNotice notice)
{
	bool set;

	BGV_LOCKED(lock, set = notices[notice][0] != '\0');
	return set;
}

void
bgv_notices_read(BgvNotices copy)
{
	BGV_LOCKED(lock, memcpy(copy, notices, sizeof(BgvNotices)));
}
