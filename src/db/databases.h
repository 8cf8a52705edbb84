/*
 * databases.h
 *	  The cluster's databases, as a process connected to none can see them.
 */
#ifndef BGV_DATABASES_H
#define BGV_DATABASES_H

typedef struct BgvDatabase
{
	Oid oid;
	Oid tablespace;
	TransactionId frozen_xid;
	MultiXactId min_multixact;
	NameData name;
	NameData collate; /* these two are empty or cut if they are long */
	NameData ctype;
} BgvDatabase;

typedef struct BgvDatabases
{
	bool current; /* false if pg_database could not be read this time */
	int count;
	BgvDatabase *items; /* by OID */
} BgvDatabases;

/* As last read by this process. */
extern BgvDatabases bgv_databases;

extern void bgv_databases_refresh(void);
extern const BgvDatabase *bgv_database_by_oid(Oid oid);
extern const BgvDatabase *bgv_database_by_name(const char *name);
extern bool bgv_database_has_locale(const BgvDatabase *database);
extern bool bgv_database_is_gone(Oid oid);
extern const char *bgv_database_name(Oid oid);

#endif
