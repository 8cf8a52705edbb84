/*
 * kinds.h
 *	  The kinds of damage, and the checks that find them.  The values of these
 *	  enums are stored in the state file: add new ones at the end.
 */
#ifndef BGV_KINDS_H
#define BGV_KINDS_H

typedef enum BgvSeverity
{
	BGV_INFO,
	BGV_WARNING,
	BGV_ERROR,
	BGV_SEVERITIES
} BgvSeverity;

typedef enum BgvKind
{
	BGV_KIND_CHECKSUM,
	BGV_KIND_HEADER,
	BGV_KIND_READ_ERROR,
	BGV_KIND_ZEROED_PAGE,
	BGV_KIND_MISSING_FILE,
	BGV_KIND_FILE_SIZE,
	BGV_KIND_FUTURE_LSN,
	BGV_KIND_LOST_WRITE,
	BGV_KIND_STRUCTURE,
	BGV_KIND_CONTROL_FILE,
	BGV_KIND_COMMIT_LOG,
	BGV_KIND_ORPHAN_FILE,
	BGV_KIND_HEAP,
	BGV_KIND_INDEX,
	BGV_KIND_VISIBILITY_MAP,
	BGV_KIND_CLUSTER_FILE,
	BGV_KIND_FINGERPRINT,
	BGV_KIND_WAL,
	BGV_KIND_CATALOG,
	BGV_KINDS
} BgvKind;

/* The check that found it, and that can therefore tell when it is gone. */
typedef enum BgvSource
{
	BGV_SOURCE_PAGES,
	BGV_SOURCE_TAIL,
	BGV_SOURCE_SEGMENTS,
	BGV_SOURCE_ORPHANS,
	BGV_SOURCE_CLUSTER, /* directories, and files that are not relations */
	BGV_SOURCE_DEEP,
	BGV_SOURCE_CRASH,	 /* a deep check crashed its process */
	BGV_SOURCE_OVERFLOW, /* stands for all that found no room */
	BGV_SOURCE_WAL,
	BGV_SOURCES
} BgvSource;

typedef struct BgvKindInfo
{
	const char *name;	/* findings.kind */
	const char *phrase; /* begins a summary */
	BgvSeverity severity;

	/* A crash can tear a page of either map, and the server zeroes it. */
	bool milder_in_maps;

	/* The server itself refuses such a page, whatever relation it is in. */
	bool server_rejects;

	/* Its pages read as zeros, or not at all. */
	bool is_blank;

	/* Other damage shows as this too, so a finding of any kind covers it. */
	bool follows_from_others;

	/* Only its fingerprint tells a page that was put back from the damage. */
	bool needs_fingerprint;

	/* Its pages have bytes that are worth keeping. */
	bool has_evidence;

	/* Advice where it is in no relation, and where a table's rows are hit. */
	const char *file_advice;
	const char *table_advice;
} BgvKindInfo;

typedef struct BgvSourceInfo
{
	bool in_relation;	/* its findings are in files that a relation owns */
	bool about_pages;	/* and their blocks are bad or lost as pages */
	bool may_lose_rows; /* so that a copy of the file is no cure */
} BgvSourceInfo;

extern const BgvSourceInfo bgv_sources[BGV_SOURCES];
extern const char *const bgv_severity_names[BGV_SEVERITIES];
extern const BgvKindInfo bgv_kinds[BGV_KINDS];

#endif
