/*
 * table.h
 *	  What the catalogs say of a table and its indexes, as a private copy.
 */
#ifndef BGV_TABLE_H
#define BGV_TABLE_H

#include "access/tupdesc.h"

#include "page/entries.h"
#include "state/deeplog.h"
#include "state/finding.h"
#include "deep/reader.h"

/* A file that is checked, and that findings can be about. */
typedef struct BgvSubject
{
	BgvKind kind;
	BgvNames names;
	BgvFile file;
	bool runs_users_code;

	BgvDeepOutcome outcome;
	BlockNumber blocks_done;
	int faults;
	bool is_excluded; /* by its tablespace */
	bool is_finished; /* there is no use in going on with it */
	bool is_gone;	  /* dropped, rebuilt, or no longer valid */
} BgvSubject;

typedef struct BgvIndexColumn
{
	AttrNumber source; /* the table's column, or 0 for an expression */
	Oid comparator;
	Oid collation;
	bytea *options; /* of its operator class */
	bool descending;
	bool nulls_first;
} BgvIndexColumn;

typedef struct BgvIndex
{
	BgvSubject subject;
	BgvKeyShape shape;
	BgvIndexColumn columns[INDEX_MAX_KEYS];
	bool is_unique;
	bool nulls_are_equal;
	char *expressions; /* as pg_index has them, or NULL */
	char *predicate;

	bool keys_unknown;		 /* rows cannot be turned into its keys */
	struct BgvKeyCode *code; /* see keys.c */
	uint64 code_step;		 /* in which that was prepared */
} BgvIndex;

typedef struct BgvTable
{
	BgvSubject heap;
	BgvSubject map;
	Oid owner;
	TupleDesc columns;
	BgvShape *shapes;
	TransactionId oldest_xid;
	MultiXactId oldest_multi;
	Oid toast_oid;
	BgvFile toast;
	BgvIndex *toast_index; /* NULL if there is none that is valid */
	List *indexes;		   /* valid ones of built-in types, by OID */
	bool runs_users_code;
} BgvTable;

extern bool bgv_shape_suits_functions(const BgvShape *shape);
extern BgvTable *bgv_table_describe(Oid relid, Oid *culprit);
extern void bgv_table_refresh(BgvTable *table, Oid *culprit);
extern bool bgv_table_may_have_changed(void);

#endif
