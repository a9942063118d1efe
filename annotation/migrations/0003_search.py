import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('annotation', '0002_queue_tally'),
    ]

    operations = [
        migrations.CreateModel(
            name='Sheaf',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('extra', models.JSONField(default=dict, help_text="The file's unknown columns.")),
                ('split', models.CharField(max_length=10)),
                ('questions', models.JSONField(help_text='Their ids.')),
                ('text', models.TextField(help_text='A folded line for each.')),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.AddIndex(
            model_name='question',
            index=models.Index(fields=['project', 'conversation'], name='conversations'),
        ),
        migrations.AddIndex(
            model_name='question',
            index=models.Index(fields=['project', 'split', 'id'], name='splits'),
        ),
        migrations.AddField(
            model_name='sheaf',
            name='batch',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='annotation.import'),
        ),
        migrations.AddField(
            model_name='sheaf',
            name='project',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='annotation.project'),
        ),
    ]
