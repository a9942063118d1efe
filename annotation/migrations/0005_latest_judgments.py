from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('annotation', '0004_pack_questions'),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name='judgment',
            name='judgments_of_a_kind',
        ),
        migrations.AddIndex(
            model_name='judgment',
            index=models.Index(fields=['project', 'kind', 'id'], name='latest_of_a_kind'),
        ),
    ]
