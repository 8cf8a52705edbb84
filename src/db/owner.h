/*
 * owner.h
 *	  Maps a file to its committed relation, and holds it still.
 */
#ifndef BGV_OWNER_H
#define BGV_OWNER_H

#include "catalog/pg_class.h"

#include "page/rules.h"
#include "state/finding.h"

typedef enum BgvOwnership
{
	BGV_OWNED,
	BGV_OWNER_UNKNOWN, /* the catalog cannot be read */
	BGV_OWNER_BUSY,
	BGV_OWNER_UNREADY, /* an index that is being built or dropped */
	BGV_UNOWNED
} BgvOwnership;

typedef struct BgvOwner
{
	BgvOwnership ownership;
	BgvNames names;
	BgvRules rules;
} BgvOwner;

typedef void (*BgvOwnerWork)(const BgvOwner *owner, void *argument);

extern bool bgv_class_has_files(Form_pg_class form);
extern BgvFork bgv_class_fork(Form_pg_class form);
extern BgvRules bgv_class_rules(Form_pg_class form);
extern void bgv_class_names(Form_pg_class form, BgvNames *names);
extern Oid bgv_table_of_toast(Oid toast);
extern void bgv_owner_lock(const BgvFork *fork, BgvOwner *owner);
extern void bgv_with_owner(const BgvFork *fork, BgvOwnerWork work,
						   void *argument);

#endif
